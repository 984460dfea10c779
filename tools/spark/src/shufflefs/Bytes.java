package shufflefs;

import java.io.ByteArrayOutputStream;
import java.util.Arrays;

/** A growing array that can be filled and read in place. */
final class Bytes extends ByteArrayOutputStream {
  byte[] array() {
    return buf;
  }

  /** Returns the array, with at least so many bytes free after size(). */
  byte[] room(int length) {
    if (buf.length - count < length) {
      buf = Arrays.copyOf(buf, count + length);
    }
    return buf;
  }

  void advance(int length) {
    count += length;
  }
}
