package shufflefs;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Path;

/** A mount point and the daemon that served it when it was looked at. */
record Mount(Path path, String nodeId, long pid) {
  private static final ObjectMapper JSON = new ObjectMapper();

  static Mount at(Path path) throws IOException {
    try (InputStream in = new FileInputStream(path.resolve(".node").toFile())) {
      JsonNode node = JSON.readTree(in);
      if (!node.has("id")) {
        throw new IOException(path + " is not a shufflefs mount");
      }
      return new Mount(path, node.get("id").asText(), node.path("pid").asLong());
    }
  }

  /** False once the daemon has died, even if another has taken its place. */
  boolean isAlive() {
    try {
      return equals(at(path));
    } catch (IOException e) {
      return false;
    }
  }

  /**
   * What Spark's tracker takes for the executor that holds this node's maps. Spark drops outputs
   * by that id, so they outlive every real executor, and a fetch failure costs one node's.
   */
  String executorId() {
    return "shufflefs-" + nodeId;
  }
}
