package shufflefs;

import java.nio.ByteBuffer;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;

/**
 * Buffers outside the heap, which the kernel copies to and from the daemon without a stop between.
 * Each is one FUSE request. A running reader or writer has two.
 */
final class Buffers {
  private static final int SIZE = 1 << 20;
  private static final int PAGE_SIZE = 4096;
  private static final Deque<ByteBuffer> SPARE = new ConcurrentLinkedDeque<>();

  private Buffers() {}

  static ByteBuffer take() {
    ByteBuffer buffer = SPARE.pollFirst();
    return buffer != null
        ? buffer.clear()
        : ByteBuffer.allocateDirect(SIZE + PAGE_SIZE - 1).alignedSlice(PAGE_SIZE);
  }

  static void give(ByteBuffer buffer) {
    SPARE.addFirst(buffer);
  }
}
