package shufflefs;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;

/** The part of an answer that decodes as one stream: one block, or all that can be joined. */
final class Stretch extends InputStream {
  private final Bytes spare = new Bytes();
  private Answer answer;
  private long left;

  /** Passes over what is left of the last one. */
  void start(Answer from, long length) {
    while (left > 0 && from == answer) {
      next((int) Math.min(left, Integer.MAX_VALUE));
    }
    answer = from;
    left = length;
  }

  long left() {
    return left;
  }

  /** So many bytes in one piece, which is valid until the next call. */
  ByteBuffer take(int length) throws IOException {
    if (length > left) {
      throw new IOException("a block ends in the middle of its data");
    }
    if (length > 0 && answer.buffer().remaining() >= length) {
      return next(length);
    }
    return ByteBuffer.wrap(spare.room(length), 0, readNBytes(spare.array(), 0, length));
  }

  @Override
  public int read() {
    return left == 0 ? -1 : next(1).get() & 0xff;
  }

  @Override
  public int read(byte[] into, int offset, int length) {
    if (length == 0 || left == 0) {
      return length == 0 ? 0 : -1;
    }
    ByteBuffer bytes = next((int) Math.min(length, left));
    bytes.get(0, into, offset, bytes.remaining());
    return bytes.remaining();
  }

  /** Some codecs take 0 for the end. */
  @Override
  public int available() {
    return (int) Math.min(left, Integer.MAX_VALUE);
  }

  private ByteBuffer next(int most) {
    ByteBuffer buffer = answer.buffer();
    ByteBuffer bytes = buffer.slice(buffer.position(), Math.min(most, buffer.remaining()));
    buffer.position(buffer.position() + bytes.remaining());
    left -= bytes.remaining();
    return bytes;
  }
}
