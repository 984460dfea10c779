package shufflefs;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** One open of JOB/fetch, as docs/engines.md describes it. Its calls wait for the daemon. */
final class FetchFile {
  private static final byte[] WHY = "why\n".getBytes(StandardCharsets.US_ASCII);
  private static final int LONGEST_EXPLANATION = 8192;

  /** The daemon has named a map as the cause. */
  static final class BadMap extends IOException {
    private static final long serialVersionUID = 1;

    final String map;

    BadMap(String map, String message) {
      super(message);
      this.map = map;
    }
  }

  final Mount mount;
  private final Path path;
  private final byte[] request;
  private FileChannel file;

  FetchFile(Mount mount, Shuffle shuffle, byte[] request) {
    this.mount = mount;
    this.request = request;
    path = shuffle.in(mount).resolve("fetch");
  }

  /** Some of the answer from this offset on, in a buffer for the caller to give back. */
  ByteBuffer read(long offset) throws IOException {
    boolean isFirst = file == null;
    if (isFirst) {
      file = FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE);
    }
    ByteBuffer buffer = Buffers.take();
    try {
      for (var rest = ByteBuffer.wrap(request); isFirst && rest.hasRemaining(); ) {
        file.write(rest);
      }
      if (file.read(buffer, request.length + offset) <= 0) {
        throw new IOException("the answer ends early");
      }
      return buffer.flip();
    } catch (IOException e) {
      Buffers.give(buffer);
      throw explain(offset, e);
    }
  }

  Void close() throws IOException {
    if (file != null) {
      file.close();
    }
    return null;
  }

  private IOException explain(long offset, IOException failure) {
    String place = "Cannot read " + path + " at byte " + offset + ": ";
    ByteBuffer text = ByteBuffer.allocate(LONGEST_EXPLANATION);
    try {
      file.write(ByteBuffer.wrap(WHY));
      file.read(text);
      JsonNode cause = Mount.JSON.readTree(text.array(), 0, text.position());
      String message = place + cause.path("message").asText();
      return cause.hasNonNull("map")
          ? new BadMap(cause.get("map").asText(), message)
          : new IOException(message, failure);
    } catch (IOException unexplained) {
      return new IOException(place + failure.getMessage(), failure);
    }
  }
}
