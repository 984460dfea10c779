package shufflefs;

import java.io.EOFException;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import org.apache.spark.shuffle.api.ShuffleMapOutputWriter;
import org.apache.spark.shuffle.api.ShufflePartitionWriter;
import org.apache.spark.shuffle.api.metadata.MapOutputCommitMessage;

/** Streams one map into a draft as framed records (u32 partition, u32 length, bytes). */
final class MapOutput implements ShuffleMapOutputWriter {
  private static final int BUFFER_SIZE = 256 << 10;
  private static final int HEADER_SIZE = 8;
  private static final int NONE = -1;

  private final Path map;
  private final Path draft;
  private final long[] lengths;
  private final ByteBuffer buffer = ByteBuffer.allocate(BUFFER_SIZE);
  private int header = NONE; // where the record that can still grow starts
  // Opened late: Spark's bypass writer asks for its output before it computes anything.
  private OutputStream out;

  MapOutput(Path map, int partitions) {
    // The kernel locks a folder during a rename, so each map commits in a view of map/ of its own.
    String name = map.getFileName().toString();
    this.map = map.getParent().resolveSibling("map@" + name).resolve(name);
    draft = this.map.resolveSibling(name + ".tmp");
    lengths = new long[partitions];
  }

  @Override
  public ShufflePartitionWriter getPartitionWriter(int partition) {
    return new Partition(partition);
  }

  @Override
  public MapOutputCommitMessage commitAllPartitions(long[] checksums) throws IOException {
    writeBuffer();
    out.close();
    Files.move(draft, map, StandardCopyOption.ATOMIC_MOVE);
    return MapOutputCommitMessage.of(lengths);
  }

  /** Copies and commits a file that has the whole map, in partition order. */
  void commit(File spill, long[] spillLengths) throws IOException {
    try (InputStream in = new FileInputStream(spill)) {
      for (int partition = 0; partition < spillLengths.length; partition++) {
        for (long left = spillLengths[partition]; left > 0; ) {
          int count = (int) Math.min(left, makeRoom(partition));
          if (in.readNBytes(buffer.array(), buffer.position(), count) < count) {
            throw new EOFException(spill + " is shorter than its partitions");
          }
          advance(partition, count);
          left -= count;
        }
      }
      commitAllPartitions(new long[0]);
    } catch (IOException | RuntimeException e) {
      abort(e);
      throw e;
    }
  }

  @Override
  public void abort(Throwable cause) {
    try (OutputStream open = out) {
      if (open != null) {
        Files.deleteIfExists(draft);
      }
    } catch (IOException e) {
      cause.addSuppressed(e);
    }
  }

  /** Leaves the buffer at the end of a record of this partition; returns the space after it. */
  private int makeRoom(int partition) throws IOException {
    if (buffer.remaining() <= HEADER_SIZE) {
      writeBuffer();
    }
    if (header == NONE || buffer.getInt(header) != partition) {
      header = buffer.position();
      buffer.putInt(partition).putInt(0);
    }
    return buffer.remaining();
  }

  private void advance(int partition, int count) {
    buffer.position(buffer.position() + count);
    buffer.putInt(header + Integer.BYTES, buffer.position() - header - HEADER_SIZE);
    lengths[partition] += count;
  }

  private void writeBuffer() throws IOException {
    if (out == null) {
      out = new FileOutputStream(draft.toFile());
    }
    out.write(buffer.array(), 0, buffer.position());
    buffer.clear();
    header = NONE;
  }

  private final class Partition extends OutputStream implements ShufflePartitionWriter {
    private final int partition;

    Partition(int partition) {
      this.partition = partition;
    }

    @Override
    public OutputStream openStream() {
      return this;
    }

    @Override
    public long getNumBytesWritten() {
      return lengths[partition];
    }

    @Override
    public void write(int value) throws IOException {
      makeRoom(partition);
      buffer.put(buffer.position(), (byte) value);
      advance(partition, 1);
    }

    @Override
    public void write(byte[] bytes, int offset, int length) throws IOException {
      for (int done = 0; done < length; ) {
        int count = Math.min(length - done, makeRoom(partition));
        buffer.put(buffer.position(), bytes, offset + done, count);
        advance(partition, count);
        done += count;
      }
    }
  }
}
