package shufflefs;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;
import org.apache.spark.SparkEnv;
import org.apache.spark.storage.BlockManagerId;
import scala.Option;

/** A mount point and the daemon that served it when it was looked at. */
record Mount(
    Path path, String nodeId, String incarnation, boolean trackerAnswers, boolean takesMaps) {
  static final ObjectMapper JSON = new ObjectMapper();

  static Mount at(Path path) throws IOException {
    try (InputStream in = new FileInputStream(path.resolve(".node").toFile())) {
      JsonNode node = JSON.readTree(in);
      if (!node.has("id")) {
        throw new IOException(path + " is not a shufflefs mount");
      }
      if (!node.has("incarnation")) {
        throw new IOException(
            path + " runs an older shufflefs than this jar; upgrade the daemons first");
      }
      return new Mount(
          path,
          node.get("id").asText(),
          node.get("incarnation").asText(),
          node.path("tracker_answers").asBoolean(),
          node.path("state").asText().equals("alive"));
    }
  }

  /**
   * What Spark's tracker takes for the executor that holds this node's maps. Spark drops outputs
   * by that id, so they outlive every real executor, and a fetch failure costs one node's.
   */
  String executorId() {
    return "shufflefs-" + nodeId;
  }

  /** The host guides the placing of reducers. Nothing connects to the port. */
  BlockManagerId location() {
    String host = SparkEnv.get().blockManager().blockManagerId().host();
    return BlockManagerId.apply(executorId(), host, 1, Option.empty());
  }
}
