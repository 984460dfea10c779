package shufflefs;

import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import net.jpountz.lz4.LZ4Compressor;
import net.jpountz.lz4.LZ4Exception;
import net.jpountz.lz4.LZ4Factory;
import net.jpountz.lz4.LZ4SafeDecompressor;
import net.jpountz.xxhash.XXHash32;
import net.jpountz.xxhash.XXHashFactory;

/**
 * The format of Spark's LZ4 codec, without its streams, which allocate their buffers for each block
 * and copy every byte twice. A block is "LZ4Block", a byte of method and size class, three
 * little-endian numbers (stored length, raw length, checksum) and the stored bytes.
 */
final class Lz4Blocks {
  private static final long MAGIC =
      ByteBuffer.wrap("LZ4Block".getBytes(StandardCharsets.US_ASCII)).getLong();
  private static final int HEADER_SIZE = 21;
  private static final int RAW = 0x10;
  private static final int COMPRESSED = 0x20;
  private static final int SMALLEST_CLASS = 10; // as a power of two
  private static final int SEED = 0x9747b28c;
  private static final int CHECKSUM_BITS = 0xfffffff;

  private Lz4Blocks() {}

  static final class Writer implements Encoding.Compressor {
    private static final LZ4Compressor LZ4 = LZ4Factory.fastestInstance().fastCompressor();
    private static final XXHash32 HASH = XXHashFactory.fastestInstance().hash32();

    private final int blockSize;
    private final int sizeClass;
    private final byte[] endMark = new byte[HEADER_SIZE];

    Writer(int blockSize) {
      this.blockSize = blockSize;
      sizeClass = Math.max(32 - Integer.numberOfLeadingZeros(blockSize - 1) - SMALLEST_CLASS, 0);
      putHeader(endMark, 0, RAW, 0, 0, 0);
    }

    @Override
    public int chunkSize() {
      return blockSize;
    }

    @Override
    public void compress(byte[] chunk, int length, Bytes out) {
      int bound = LZ4.maxCompressedLength(length);
      byte[] room = out.room(HEADER_SIZE + bound);
      int start = out.size() + HEADER_SIZE;
      int stored = Math.min(LZ4.compress(chunk, 0, length, room, start, bound), length);
      if (stored == length) {
        System.arraycopy(chunk, 0, room, start, length);
      }
      int checksum = HASH.hash(chunk, 0, length, SEED) & CHECKSUM_BITS;
      putHeader(room, out.size(), stored == length ? RAW : COMPRESSED, stored, length, checksum);
      out.advance(HEADER_SIZE + stored);
    }

    @Override
    public byte[] endMark() {
      return endMark;
    }

    private void putHeader(byte[] out, int at, int method, int stored, int raw, int checksum) {
      ByteBuffer.wrap(out, at, HEADER_SIZE)
          .putLong(MAGIC)
          .put((byte) (method | sizeClass))
          .order(ByteOrder.LITTLE_ENDIAN)
          .putInt(stored)
          .putInt(raw)
          .putInt(checksum);
    }
  }

  /** It leaves the checksums alone, since the daemon has verified every byte that it gives. */
  static final class Reader extends InputStream {
    private static final LZ4SafeDecompressor LZ4 = LZ4Factory.fastestInstance().safeDecompressor();

    private final Stretch in;
    private ByteBuffer decoded = ByteBuffer.allocate(0);

    Reader(Stretch in) {
      this.in = in;
    }

    /** For the next stretch. */
    Reader restart() {
      decoded.limit(0);
      return this;
    }

    @Override
    public int read() throws IOException {
      return fill() ? decoded.get() & 0xff : -1;
    }

    @Override
    public int read(byte[] into, int offset, int length) throws IOException {
      if (length > 0 && !fill()) {
        return -1;
      }
      int count = Math.min(length, decoded.remaining());
      decoded.get(into, offset, count);
      return count;
    }

    private boolean fill() throws IOException {
      while (!decoded.hasRemaining()) {
        if (in.left() == 0) {
          return false;
        }
        decodeBlock();
      }
      return true;
    }

    private void decodeBlock() throws IOException {
      ByteBuffer header = in.take(HEADER_SIZE);
      long magic = header.getLong();
      int token = header.get();
      int storedLength = header.order(ByteOrder.LITTLE_ENDIAN).getInt();
      int rawLength = header.getInt();
      boolean isRaw = (token & 0xf0) == RAW && storedLength == rawLength;
      if (magic != MAGIC
          || !(isRaw || (token & 0xf0) == COMPRESSED)
          || (storedLength | rawLength) < 0
          || rawLength > 1 << (SMALLEST_CLASS + (token & 0xf))) {
        throw new IOException("not a block of Spark's LZ4 codec");
      }
      if (decoded.capacity() < rawLength) {
        decoded = ByteBuffer.allocate(Integer.highestOneBit(2 * rawLength - 1));
      }
      ByteBuffer stored = in.take(storedLength);
      decoded.clear().limit(rawLength);
      try {
        if (isRaw) {
          stored.get(decoded.array(), 0, rawLength);
        } else if (LZ4.decompress(stored, 0, storedLength, decoded, 0, rawLength) != rawLength) {
          throw new IOException("an LZ4 block is shorter than it says");
        }
      } catch (LZ4Exception e) {
        throw new IOException("an LZ4 block does not decode", e);
      }
    }
  }
}
