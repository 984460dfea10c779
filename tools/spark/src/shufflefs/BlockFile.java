package shufflefs;

import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.nio.file.Path;

/**
 * A block's bytes, in large reads. It uses no channel, since an interrupt would close that, and
 * the killed task would report a lost block.
 */
final class BlockFile extends InputStream {
  private static final int BUFFER_SIZE = 128 << 10;

  private final RandomAccessFile file;
  private final long size;
  private final byte[] buffer;
  private long fetched;
  private int position;
  private int limit;
  private long waitedNs;

  /** Opens the file and reads its start. */
  BlockFile(Path path) throws IOException {
    file = new RandomAccessFile(path.toFile(), "r");
    try {
      size = file.length();
      if (size == 0) {
        throw new IOException("empty, yet Spark's tracker lists it");
      }
      buffer = new byte[(int) Math.min(size, BUFFER_SIZE)];
      fill();
      waitedNs = 0;
    } catch (IOException | RuntimeException e) {
      close();
      throw e;
    }
  }

  long size() {
    return size;
  }

  /** The time spent in reads after the first. */
  long waitedNs() {
    return waitedNs;
  }

  @Override
  public int read() throws IOException {
    return position < limit || fill() ? buffer[position++] & 0xff : -1;
  }

  @Override
  public int read(byte[] into, int offset, int length) throws IOException {
    if (length > 0 && position == limit && !fill()) {
      return -1;
    }
    int count = Math.min(length, limit - position);
    System.arraycopy(buffer, position, into, offset, count);
    position += count;
    return count;
  }

  @Override
  public int available() {
    return (int) Math.min(size - fetched + limit - position, Integer.MAX_VALUE);
  }

  @Override
  public void close() {
    try {
      file.close();
    } catch (IOException e) {
      // The bytes that were read are right, whatever has become of the daemon since.
    }
  }

  private boolean fill() throws IOException {
    if (fetched == size) {
      return false;
    }
    int count = (int) Math.min(size - fetched, buffer.length);
    long start = System.nanoTime();
    try {
      file.readFully(buffer, 0, count);
    } catch (IOException e) {
      // Never an EOFException, which Spark's deserializers take for the end of the records.
      throw new IOException("at byte " + fetched + " of " + size + ": " + e, e);
    } finally {
      waitedNs += System.nanoTime() - start;
    }
    fetched += count;
    position = 0;
    limit = count;
    return true;
  }
}
