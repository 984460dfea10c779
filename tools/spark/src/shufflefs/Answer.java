package shufflefs;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.NoSuchFileException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;

/**
 * The bytes of a list of blocks, read a buffer ahead. If the daemon restarts, it asks again and
 * goes on where it was. Its failures are unchecked, since Spark's deserializers take some
 * IOExceptions for the end of the records.
 */
final class Answer implements AutoCloseable {
  private static final ByteBuffer NOTHING = ByteBuffer.allocate(0);

  private final Mounts mounts;
  private final Shuffle shuffle;
  private final List<Block> blocks;
  private final byte[] request;
  private final ShuffleReadMetricsReporter metrics;
  private final long[] lengths;
  private FetchFile file;
  private CompletableFuture<ByteBuffer> ahead; // null if no read is under way
  private ByteBuffer buffer = NOTHING;
  private long size; // 0 until the lengths have been read
  private long fetched;
  private int countedBlocks;
  private long countedBytes;
  private long unreportedWaitNs;

  Answer(
      Mounts mounts,
      Mount mount,
      Shuffle shuffle,
      List<Block> blocks,
      ShuffleReadMetricsReporter metrics) {
    this.mounts = mounts;
    this.shuffle = shuffle;
    this.blocks = blocks;
    this.metrics = metrics;
    StringBuilder lines = new StringBuilder();
    blocks.forEach(block -> block.addLine(lines));
    request = lines.toString().getBytes(StandardCharsets.US_ASCII);
    lengths = new long[blocks.size()];
    file = new FetchFile(mount, shuffle, request);
    readAhead();
  }

  /** Call it once, before the bytes. */
  long[] readLengths() {
    long total = countedBytes = (long) Long.BYTES * lengths.length;
    for (int i = 0; i < lengths.length; i++) {
      for (int place = 0; place < Long.BYTES; place++) {
        lengths[i] = lengths[i] << 8 | (buffer().get() & 0xff);
      }
      if (lengths[i] == 0) {
        String cause = "is empty, yet Spark's tracker lists it";
        throw blocks.get(i).blame(blocks.get(i).first() + " " + cause, new IOException(cause));
      }
      total += lengths[i];
    }
    size = total;
    noteProgress();
    return lengths;
  }

  /** It has at least one byte left. Never ask for more than the lengths add up to. */
  ByteBuffer buffer() {
    if (!buffer.hasRemaining()) {
      dropBuffer();
      long start = System.nanoTime();
      try {
        buffer = receive();
      } catch (IOException e) {
        throw new UncheckedIOException(e.getMessage(), e);
      } finally {
        noteWait(System.nanoTime() - start);
      }
      fetched += buffer.remaining();
      noteProgress();
    }
    return buffer;
  }

  /** The one that the last byte read belongs to. */
  Block currentBlock() {
    long rest = fetched - buffer.remaining() - (long) Long.BYTES * lengths.length;
    int index = 0;
    while (index < lengths.length - 1 && rest > lengths[index]) {
      rest -= lengths[index++];
    }
    return blocks.get(index);
  }

  @Override
  public void close() {
    dropBuffer();
    if (file != null) {
      CompletableFuture<?> idle =
          ahead == null ? CompletableFuture.completedFuture(null) : ahead.thenAccept(Buffers::give);
      mounts.cleanUpAfter(idle, file::close);
    }
    file = null;
    ahead = null;
  }

  private void dropBuffer() {
    if (buffer != NOTHING) {
      Buffers.give(buffer);
    }
    buffer = NOTHING;
  }

  private void readAhead() {
    FetchFile from = file;
    long offset = fetched;
    ahead = mounts.start(() -> from.read(offset));
  }

  private ByteBuffer receive() throws IOException {
    for (int restarts = 0; ; restarts++) {
      if (ahead == null) {
        readAhead();
      }
      try {
        ByteBuffer received = mounts.finish(file.mount, ahead);
        ahead = null;
        return received;
      } catch (FetchFile.BadMap e) {
        Block bad = blocks.stream().filter(block -> block.map().equals(e.map)).findAny().get();
        throw bad.blame(e.getMessage(), e);
      } catch (IOException e) {
        if (restarts == Mounts.MOST_RESTARTS || !mounts.hasEnded(file.mount, e)) {
          // Any other failure is the task's alone, so that no sound map runs again.
          if (e instanceof NoSuchFileException && restarts < Mounts.MOST_RESTARTS) {
            throw blocks.get(0).blame(shuffle.in(file.mount) + " has been removed", e);
          }
          throw e;
        }
      }
      close();
      file = new FetchFile(mounts.await(), shuffle, request);
    }
  }

  private void noteProgress() {
    if (fetched < size) {
      readAhead();
    }
    while (size > 0 && countedBytes < fetched) {
      long length = lengths[countedBlocks];
      countedBytes += length;
      if (blocks.get(countedBlocks++).isOn(file.mount)) {
        metrics.incLocalBlocksFetched(1);
        metrics.incLocalBytesRead(length);
      } else {
        metrics.incRemoteBlocksFetched(1);
        metrics.incRemoteBytesRead(length);
      }
    }
  }

  private void noteWait(long nanoseconds) {
    unreportedWaitNs += nanoseconds;
    long whole = TimeUnit.NANOSECONDS.toMillis(unreportedWaitNs);
    metrics.incFetchWaitTime(whole);
    unreportedWaitNs -= TimeUnit.MILLISECONDS.toNanos(whole);
  }
}
