package shufflefs;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import org.apache.spark.serializer.Serializer;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.execution.metric.SQLMetric;
import scala.Product2;
import scala.Tuple2;
import scala.collection.AbstractIterator;

/**
 * The format of Spark SQL's serializer, each row after its big-endian length, without its streams.
 * They take a lock for every byte of a length, which is about a tenth of a repartitioning.
 */
final class SqlRows {
  private SqlRows() {}

  /** By name, since an application of RDDs may come without Spark SQL. */
  static boolean areWrittenBy(Serializer serializer) {
    String name = serializer.getClass().getName();
    return name.equals("org.apache.spark.sql.execution.UnsafeRowSerializer");
  }

  static final class Writer implements MapWriter.RecordWriter {
    private final OutputStream out;
    private final SQLMetric dataSize; // may be null; adaptive execution plans by it
    private final ByteBuffer length = ByteBuffer.allocate(Integer.BYTES);
    private final byte[] spare = new byte[4096];

    Writer(Serializer serializer, OutputStream out) {
      this.out = out;
      dataSize = (SQLMetric) Release.privateField(serializer, "dataSize");
    }

    /** The key is only the partition, and is not stored. */
    @Override
    public void write(Object key, Object value) throws IOException {
      UnsafeRow row = (UnsafeRow) value;
      if (dataSize != null) {
        dataSize.add(row.getSizeInBytes());
      }
      out.write(length.putInt(0, row.getSizeInBytes()).array(), 0, Integer.BYTES);
      row.writeToStream(out, spare);
    }

    @Override
    public void close() {}
  }

  /** As with Spark's, a row stays valid until the next is taken. */
  static final class Reader extends AbstractIterator<Product2<Object, Object>> {
    private final InputStream in;
    private final UnsafeRow row;
    private final Tuple2<Object, Object> record;
    private final ByteBuffer window = ByteBuffer.allocate(16 << 10).limit(0);
    private byte[] bytes = new byte[1024];

    Reader(Serializer serializer, InputStream in) {
      this.in = in;
      row = new UnsafeRow((Integer) Release.privateField(serializer, "numFields"));
      record = new Tuple2<>(0, row);
    }

    @Override
    public boolean hasNext() {
      return window.hasRemaining() || refill();
    }

    @Override
    public Product2<Object, Object> next() {
      while (window.remaining() < Integer.BYTES) {
        requireMore();
      }
      int size = window.getInt();
      if (size > bytes.length) {
        bytes = new byte[size];
      }
      for (int done = 0, count; done < size; done += count) {
        if (!window.hasRemaining()) {
          requireMore();
        }
        count = Math.min(size - done, window.remaining());
        window.get(bytes, done, count);
      }
      row.pointTo(bytes, size);
      return record;
    }

    private void requireMore() {
      if (!refill()) {
        throw Undeclared.raise(new EOFException("a block ends in the middle of a row"));
      }
    }

    private boolean refill() {
      try {
        int count = in.read(window.compact().array(), window.position(), window.remaining());
        window.position(window.position() + Math.max(count, 0)).flip();
        return count >= 0;
      } catch (IOException e) {
        throw Undeclared.raise(e);
      }
    }
  }
}
