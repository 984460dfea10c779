package shufflefs;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/**
 * A shuffle's folder in the mount. It is made and removed through .control (see fs/control.h),
 * where each is one step: no task can then find it without its settings.
 */
record Shuffle(String name, String settings) implements Serializable {
  private static final int CREATE = 0;
  private static final int REMOVE = 1;
  private static final int ENOENT = 2;
  private static final int LONGEST_ANSWER = 8192;

  Path in(Mount mount) {
    return mount.path().resolve(name);
  }

  /** Succeeds if it is there already. */
  Void create(Mount mount) throws IOException {
    return ask(mount, CREATE, settings);
  }

  /** Succeeds if it is gone already. */
  Void remove(Mount mount) throws IOException {
    return ask(mount, REMOVE, "");
  }

  private Void ask(Mount mount, int operation, String argument) throws IOException {
    ByteArrayOutputStream request = new ByteArrayOutputStream();
    putNumber(request, operation);
    putNumber(request, 0); // no time limit
    for (String text : new String[] {name, "", argument}) {
      byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
      putNumber(request, bytes.length);
      request.writeBytes(bytes);
    }
    ByteBuffer answer = ByteBuffer.allocate(LONGEST_ANSWER);
    try (FileChannel control =
        FileChannel.open(
            mount.path().resolve(".control"), StandardOpenOption.READ, StandardOpenOption.WRITE)) {
      control.write(ByteBuffer.wrap(request.toByteArray()));
      control.read(answer);
    }
    int code = getNumber(answer.flip());
    if (code == 0 || (code == ENOENT && operation == REMOVE)) {
      return null;
    }
    int length = getNumber(answer);
    throw new IOException(
        in(mount)
            + ": "
            + new String(answer.array(), answer.position(), length, StandardCharsets.UTF_8));
  }

  private static void putNumber(ByteArrayOutputStream out, int number) {
    for (; number >= 0x80; number >>= 7) {
      out.write(number | 0x80);
    }
    out.write(number);
  }

  private static int getNumber(ByteBuffer in) {
    int low = in.get();
    return low >= 0 ? low : (low & 0x7f) | getNumber(in) << 7;
  }
}
