package shufflefs;

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.io.CompressionCodec$;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.ShuffleBlockId;
import scala.jdk.javaapi.CollectionConverters;

/** One file to read: a map's blocks from {@code first} to the partition {@code last}. */
record Block(BlockManagerId location, int mapIndex, ShuffleBlockId first, int last) {
  /** Asks Spark's tracker. A listing would also show attempts that do not count. */
  static List<Block> list(
      int shuffleId, int startMap, int endMap, int start, int end, boolean joined) {
    var locations =
        SparkEnv.get()
            .mapOutputTracker()
            .getMapSizesByExecutorId(shuffleId, startMap, endMap, start, end);
    List<Block> blocks = new ArrayList<>();
    while (locations.hasNext()) {
      var location = locations.next();
      for (var entry : CollectionConverters.asJava(location._2())) {
        ShuffleBlockId id = (ShuffleBlockId) entry._1();
        ShuffleBlockId first = id;
        // A map's blocks come together and in order, less the empty ones.
        int previous = blocks.size() - 1;
        if (joined && previous >= 0 && blocks.get(previous).first.mapId() == id.mapId()) {
          first = blocks.remove(previous).first;
        }
        blocks.add(new Block(location._1(), (Integer) entry._3(), first, id.reduceId()));
      }
    }
    return blocks;
  }

  /** Whether blocks laid end to end read as one stream. */
  static boolean canJoin(Serializer serializer) {
    SparkConf conf = SparkEnv.get().conf();
    var codecs = CompressionCodec$.MODULE$;
    return serializer.supportsRelocationOfSerializedObjects()
        && !SparkEnv.get().serializerManager().encryptionEnabled()
        && (!conf.getBoolean("spark.shuffle.compress", true)
            || codecs.supportsConcatenationOfSerializedStreams(codecs.createCodec(conf)));
  }

  /** The path within the shuffle. */
  String path() {
    String range = first.reduceId() == last ? "" : first.reduceId() + "-";
    return "blocks/" + first.mapId() + "/" + range + last;
  }

  boolean isOn(Mount mount) {
    return location.executorId().equals(mount.executorId());
  }
}
