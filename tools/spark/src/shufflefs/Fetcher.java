package shufflefs;

import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.util.TaskCompletionListener;

/** One task's blocks as decoded streams, the node's own first. */
final class Fetcher implements TaskCompletionListener {
  // The daemon holds a request's list in its budget, so a task that has more sends several.
  private static final int MOST_BLOCKS_AT_ONCE = 1 << 17;

  /** Whether blocks are read end to end, as one stream. */
  final boolean joins;

  private final Mounts mounts;
  private final Shuffle shuffle;
  private final ShuffleReadMetricsReporter metrics;
  private final List<Block> blocks = new ArrayList<>();
  private final Stretch stretch = new Stretch();
  private final Encoding.Decoder decoder;
  private int asked; // of the blocks
  private int opened;
  private Answer answer;
  private long[] lengths; // of the answer's blocks, which are the last that were asked for
  private InputStream stream;

  Fetcher(
      Mounts mounts,
      Encoding encoding,
      Shuffle shuffle,
      List<List<Block>> blocksByNode,
      boolean joins,
      TaskContext context,
      ShuffleReadMetricsReporter metrics) {
    this.mounts = mounts;
    this.shuffle = shuffle;
    this.joins = joins;
    this.metrics = metrics;
    decoder = encoding.decoder(stretch);
    if (!blocksByNode.isEmpty()) {
      Mount mount = mount();
      for (List<Block> node : blocksByNode) {
        blocks.addAll(node.get(0).isOn(mount) ? 0 : blocks.size(), node);
      }
      ask(mount);
    }
    context.addTaskCompletionListener(this);
  }

  /** Closes the last stream and returns the next, or null. */
  InputStream next() {
    closeStream();
    if (opened == asked) {
      closeAnswer();
      if (asked == blocks.size()) {
        return null;
      }
      ask(mount());
    }
    if (lengths == null) {
      lengths = answer.readLengths();
    }
    Block first = blocks.get(opened);
    stretch.start(
        answer, joins ? Arrays.stream(lengths).sum() : lengths[lengths.length - (asked - opened)]);
    opened = joins ? asked : opened + 1;
    try {
      stream = decoder.open(first.first());
    } catch (Exception e) { // an IOException is undeclared here
      throw e instanceof IOException failure ? blame(failure) : Undeclared.raise(e);
    }
    return new Guarded(stream);
  }

  @Override
  public void onTaskCompletion(TaskContext context) {
    closeStream();
    closeAnswer();
  }

  private Mount mount() {
    try {
      return mounts.recent();
    } catch (IOException e) {
      throw Undeclared.raise(e);
    }
  }

  private void ask(Mount mount) {
    for (int count = 0; asked < blocks.size() && count < MOST_BLOCKS_AT_ONCE; ) {
      count += blocks.get(asked++).count();
    }
    answer = new Answer(mounts, mount, shuffle, blocks.subList(opened, asked), metrics);
  }

  private void closeStream() {
    try {
      if (stream != null) {
        stream.close();
      }
    } catch (IOException e) {
      // Only the codec's buffers are at stake.
    }
    stream = null;
  }

  private void closeAnswer() {
    if (answer != null) {
      answer.close();
    }
    answer = null;
    lengths = null;
  }

  private RuntimeException blame(IOException cause) {
    Block block = answer.currentBlock();
    return block.blame("Cannot decode " + block.first() + ": " + cause.getMessage(), cause);
  }

  /** Turns the codec's errors into fetch failures. */
  private final class Guarded extends FilterInputStream {
    Guarded(InputStream in) {
      super(in);
    }

    @Override
    public int read() {
      try {
        return in.read();
      } catch (IOException e) {
        throw blame(e);
      }
    }

    @Override
    public int read(byte[] into, int offset, int length) {
      try {
        return in.read(into, offset, length);
      } catch (IOException e) {
        throw blame(e);
      }
    }

    @Override
    public long skip(long count) {
      try {
        return in.skip(count);
      } catch (IOException e) {
        throw blame(e);
      }
    }

    @Override
    public int available() {
      try {
        return in.available();
      } catch (IOException e) {
        throw blame(e);
      }
    }

    /** The fetcher closes it, once, whether or not the deserializer gets to the end. */
    @Override
    public void close() {}
  }
}
