package shufflefs;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.spark.SparkEnv;
import org.apache.spark.shuffle.FetchFailedException;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.ShuffleBlockId;

/** One line of a request: a map's blocks from {@code first} to the partition {@code last}. */
record Block(BlockManagerId location, int mapIndex, ShuffleBlockId first, int last) {
  /** Asks Spark's tracker, node by node. A listing would also show attempts that do not count. */
  static List<List<Block>> byNode(
      int shuffleId, int startMap, int endMap, int start, int end, boolean joined) {
    var locations =
        SparkEnv.get()
            .mapOutputTracker()
            .getMapSizesByExecutorId(shuffleId, startMap, endMap, start, end);
    List<List<Block>> nodes = new ArrayList<>();
    while (locations.hasNext()) {
      var location = locations.next();
      List<Block> blocks = new ArrayList<>();
      for (var entries = location._2().iterator(); entries.hasNext(); ) {
        var entry = entries.next();
        ShuffleBlockId id = (ShuffleBlockId) entry._1();
        ShuffleBlockId first = id;
        // A map's blocks come together and in order, less the empty ones.
        int previous = blocks.size() - 1;
        if (joined && previous >= 0 && blocks.get(previous).first.mapId() == id.mapId()) {
          first = blocks.remove(previous).first;
        }
        blocks.add(new Block(location._1(), (Integer) entry._3(), first, id.reduceId()));
      }
      nodes.add(blocks);
    }
    // Otherwise every reducer would start at the same node.
    Collections.shuffle(nodes);
    return nodes;
  }

  int count() {
    return last - first.reduceId() + 1;
  }

  String map() {
    return Long.toString(first.mapId());
  }

  void addLine(StringBuilder request) {
    request.append(first.mapId()).append('/').append(first.reduceId());
    request.append('-').append(last).append('\n');
  }

  boolean isOn(Mount mount) {
    return location.executorId().equals(mount.executorId());
  }

  /** Makes Spark run the maps of this block's node again. */
  RuntimeException blame(String message, IOException cause) {
    int shuffleId = first.shuffleId();
    return Undeclared.raise(
        new FetchFailedException(
            location, shuffleId, first.mapId(), mapIndex, first.reduceId(), message, cause));
  }
}
