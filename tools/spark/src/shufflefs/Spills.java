package shufflefs;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkEnv;
import org.slf4j.LoggerFactory;

/**
 * The runs that one map has spilled, all in one file in spark.local.dir. A run is its chunks in
 * partition order, each after its partition and length, and then END. Not thread-safe.
 */
final class Spills implements AutoCloseable {
  private static final int END = -1;
  private static final int BUFFER_SIZE = 256 << 10;
  private static final int MERGE_BUFFERS_SIZE = 4 << 20; // of all runs together
  private static final int SMALLEST_BUFFER = 4 << 10;

  interface Sink {
    void write(int partition, byte[] bytes, int offset, int length) throws IOException;
  }

  private final List<Long> starts = new ArrayList<>();
  private File path;
  private RandomAccessFile file;
  private DataOutputStream out;
  private long size;

  void write(int partition, byte[] bytes, int offset, int length) throws IOException {
    out().writeInt(partition);
    out.writeInt(length);
    out.write(bytes, offset, length);
  }

  /** Returns its size. */
  long endRun() throws IOException {
    out().writeInt(END);
    out.close();
    out = null;
    long start = size;
    starts.add(start);
    size = file.length();
    return size - start;
  }

  Merge merge() throws IOException {
    Merge merge = new Merge();
    for (long start : starts) {
      int share = Math.max(MERGE_BUFFERS_SIZE / starts.size(), SMALLEST_BUFFER);
      Run run = new Run(new BufferedInputStream(readFrom(start), Math.min(share, BUFFER_SIZE)));
      run.partition = run.readInt();
      merge.runs.add(run);
    }
    return merge;
  }

  @Override
  @SuppressWarnings("try")
  public void close() {
    try (var reading = file;
        var writing = out) {
      if (path != null && !path.delete()) {
        throw new IOException("it cannot be deleted");
      }
    } catch (IOException e) {
      LoggerFactory.getLogger(Spills.class).warn("Cannot clean up {}", path, e);
    }
  }

  private DataOutputStream out() throws IOException {
    if (path == null) {
      path = SparkEnv.get().blockManager().diskBlockManager().createTempShuffleBlock()._2();
      file = new RandomAccessFile(path, "rw");
    }
    if (out == null) {
      out =
          new DataOutputStream(
              new BufferedOutputStream(new FileOutputStream(path, true), BUFFER_SIZE));
    }
    return out;
  }

  private InputStream readFrom(long start) {
    return new InputStream() {
      private long position = start;

      @Override
      public int read() throws IOException {
        file.seek(position++);
        return file.read();
      }

      @Override
      public int read(byte[] into, int offset, int length) throws IOException {
        file.seek(position);
        int count = file.read(into, offset, length);
        position += Math.max(count, 0);
        return count;
      }
    };
  }

  private static final class Run extends DataInputStream {
    int partition; // of the chunk that comes next

    Run(InputStream in) {
      super(in);
    }
  }

  static final class Merge {
    private final List<Run> runs = new ArrayList<>();
    private final Bytes chunk = new Bytes();

    /** Ask for every partition, in order. */
    void copy(int partition, Sink sink) throws IOException {
      for (Run run : runs) {
        for (; run.partition == partition; run.partition = run.readInt()) {
          int length = run.readInt();
          run.readFully(chunk.room(length), 0, length);
          sink.write(partition, chunk.array(), 0, length);
        }
      }
    }
  }
}
