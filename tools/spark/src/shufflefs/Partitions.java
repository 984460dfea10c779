package shufflefs;

import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.spark.TaskContext;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;

/**
 * A map's bytes by partition, under Spark's memory manager. Each partition fills an open chunk,
 * which is compressed while it is still in the processor's cache, and kept as a sealed one.
 *
 * <p>Only the task's thread uses it, but any thread may make it spill: with Python, operators
 * further up run on another. Such a thread takes only the sealed chunks, under the lock. Spark's
 * manager holds its own lock meanwhile, so it is never called with ours held.
 */
final class Partitions extends MemoryConsumer implements AutoCloseable {
  private static final int FIRST_CHUNKS_SIZE = 1 << 20; // of all partitions together
  private static final int SMALLEST_CHUNK = 128;
  private static final int ARRAY_OVERHEAD = 48; // its header, and its place in a list or partition
  private static final long GRANT_STEP = 1 << 20;
  // Like Spark's own collections, it keeps this much even if Spark grants nothing.
  private static final long SMALLEST_SPILL = 4 << 20;

  private static final class Partition {
    byte[] open = new byte[0];
    int length;
  }

  private final TaskContext context;
  private final Encoding.Compressor compressor;
  private final int firstChunkSize;
  private final Thread owner = Thread.currentThread();
  private final Bytes compressed = new Bytes();
  private final Partition[] partitions;
  private int selected;
  private boolean hasGrown;
  private long openBytes;
  private long peakBytes;
  private long spillNs;
  private final AtomicLong granted = new AtomicLong();

  private final Object lock = new Object();
  private final List<List<byte[]>> sealed;
  private final Spills spills = new Spills();
  private long sealedBytes;
  // Stays set if a spill fails. Whoever asked for that one may catch the failure and go on.
  private boolean isSpilling;

  /** Appends to the selected partition. */
  final OutputStream stream =
      new OutputStream() {
        @Override
        public void write(int value) throws IOException {
          write(new byte[] {(byte) value}, 0, 1);
        }

        @Override
        public void write(byte[] bytes, int offset, int length) throws IOException {
          while (length > 0) {
            Partition partition = withRoom();
            int count = Math.min(length, partition.open.length - partition.length);
            System.arraycopy(bytes, offset, partition.open, partition.length, count);
            partition.length += count;
            offset += count;
            length -= count;
          }
        }
      };

  Partitions(TaskContext context, int count, Encoding.Compressor compressor) {
    super(context.taskMemoryManager(), MemoryMode.ON_HEAP);
    this.context = context;
    this.compressor = compressor;
    firstChunkSize =
        Math.max(Integer.highestOneBit(FIRST_CHUNKS_SIZE / (count + 1)), SMALLEST_CHUNK);
    partitions = new Partition[count];
    sealed = new ArrayList<>(Collections.nCopies(count, null));
  }

  void select(int partition) {
    selected = partition;
  }

  /** Call it between records: it asks for the memory that they took, or spills. */
  void account() throws IOException {
    if (!hasGrown) {
      return;
    }
    hasGrown = false;
    peakBytes = Math.max(peakBytes, heldBytes());
    long lacking = heldBytes() - granted.get();
    if (lacking > 0) {
      granted.addAndGet(taskMemoryManager.acquireExecutionMemory(lacking + GRANT_STEP, this));
      if (heldBytes() > granted.get()) {
        spill(lacking, this);
      }
    }
  }

  @Override
  public long getUsed() {
    return granted.get();
  }

  @Override
  public long spill(long wanted, MemoryConsumer trigger) throws IOException {
    boolean isOwner = Thread.currentThread() == owner;
    if (trigger == this && heldBytes() < SMALLEST_SPILL) {
      return 0;
    }
    long freed;
    synchronized (lock) {
      freed = sealedBytes + (isOwner ? openBytes : 0);
      if (freed > 0) {
        writeRun(isOwner);
        context.taskMetrics().incMemoryBytesSpilled(freed);
      }
    }
    return release(isOwner ? Long.MAX_VALUE : freed);
  }

  /** Can be repeated. */
  void writeTo(Draft draft) throws IOException {
    synchronized (lock) {
      checkWhole();
      Spills.Merge merge = spills.merge();
      for (int index = 0; index < partitions.length; index++) {
        merge.copy(index, draft::write);
        copy(index, true, draft::write);
        if (draft.lengths()[index] > 0) {
          draft.write(index, compressor.endMark(), 0, compressor.endMark().length);
        }
      }
    }
  }

  long spillNs() {
    synchronized (lock) {
      return spillNs;
    }
  }

  @Override
  public void close() {
    synchronized (lock) {
      Arrays.fill(partitions, null);
      sealed.replaceAll(chunks -> null);
      sealedBytes = openBytes = 0;
      spills.close();
    }
    release(Long.MAX_VALUE);
    context.taskMetrics().incPeakExecutionMemory(peakBytes);
  }

  private long heldBytes() {
    synchronized (lock) {
      return openBytes + sealedBytes;
    }
  }

  private long release(long most) {
    long before = granted.getAndUpdate(held -> held - Math.min(held, most));
    long released = Math.min(before, most);
    taskMemoryManager.releaseExecutionMemory(released, this);
    return released;
  }

  private Partition withRoom() throws IOException {
    Partition partition = partitions[selected];
    return partition != null && partition.length < partition.open.length ? partition : makeRoom();
  }

  private Partition makeRoom() throws IOException {
    hasGrown = true;
    if (partitions[selected] == null) {
      partitions[selected] = new Partition();
      openBytes += ARRAY_OVERHEAD;
    }
    Partition partition = partitions[selected];
    if (partition.length < compressor.chunkSize()) {
      int size = Math.min(Math.max(2 * partition.length, firstChunkSize), compressor.chunkSize());
      openBytes += size - partition.length;
      partition.open = Arrays.copyOf(partition.open, size);
      return partition;
    }
    compress(partition);
    partition.length = 0;
    byte[] chunk = compressed.toByteArray();
    synchronized (lock) {
      if (sealed.get(selected) == null) {
        sealed.set(selected, new ArrayList<>());
      }
      sealed.get(selected).add(chunk);
      sealedBytes += chunk.length + ARRAY_OVERHEAD;
    }
    return partition;
  }

  private void compress(Partition partition) throws IOException {
    compressed.reset();
    compressor.compress(partition.open, partition.length, compressed);
  }

  private void copy(int index, boolean withOpen, Spills.Sink sink) throws IOException {
    if (sealed.get(index) != null) {
      for (byte[] chunk : sealed.get(index)) {
        sink.write(index, chunk, 0, chunk.length);
      }
    }
    if (withOpen && partitions[index] != null) {
      compress(partitions[index]);
      sink.write(index, compressed.array(), 0, compressed.size());
    }
  }

  private void writeRun(boolean withOpen) throws IOException {
    long start = System.nanoTime();
    checkWhole();
    isSpilling = true;
    for (int index = 0; index < partitions.length; index++) {
      copy(index, withOpen, spills::write);
      sealed.set(index, null);
    }
    context.taskMetrics().incDiskBytesSpilled(spills.endRun());
    sealedBytes = 0;
    if (withOpen) {
      Arrays.fill(partitions, null);
      openBytes = 0;
    }
    isSpilling = false;
    spillNs += System.nanoTime() - start;
  }

  private void checkWhole() throws IOException {
    if (isSpilling) {
      throw new IOException("An earlier spill of this map to spark.local.dir has failed");
    }
  }
}
