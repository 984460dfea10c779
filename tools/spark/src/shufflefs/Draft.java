package shufflefs;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.concurrent.CompletableFuture;

/**
 * One map on its way into the mount, in partition order, as framed records (u32 partition, u32
 * length, bytes). One buffer fills while the last is being written.
 */
final class Draft implements AutoCloseable {
  private static final int HEADER_SIZE = 8;
  private static final int NONE = -1;

  private final Mounts mounts;
  private final Mount mount;
  private final Shuffle shuffle;
  private final Path map;
  private final Path draft;
  private final long[] lengths;
  private ByteBuffer buffer = Buffers.take(); // null once it is committed or closed
  private int header = NONE; // where the record that can still grow starts
  private CompletableFuture<?> sending = CompletableFuture.completedFuture(null);
  private boolean committed;
  private FileChannel file; // used by one call after another

  Draft(Mounts mounts, Mount mount, Shuffle shuffle, long mapId, int partitions) {
    this.mounts = mounts;
    this.mount = mount;
    this.shuffle = shuffle;
    // The kernel locks a folder during a rename, so each map commits in a view of map/ of its own.
    map = shuffle.in(mount).resolve("map@" + mapId + "/" + mapId);
    draft = map.resolveSibling(mapId + ".tmp");
    lengths = new long[partitions];
  }

  Mount mount() {
    return mount;
  }

  long[] lengths() {
    return lengths;
  }

  void write(int partition, byte[] bytes, int offset, int length) throws IOException {
    lengths[partition] += length;
    while (length > 0) {
      if (buffer.remaining() <= HEADER_SIZE) {
        send(false);
        buffer = Buffers.take();
      }
      if (header == NONE || buffer.getInt(header) != partition) {
        header = buffer.position();
        buffer.putInt(partition).putInt(0);
      }
      int count = Math.min(length, buffer.remaining());
      buffer.put(bytes, offset, count).putInt(header + 4, buffer.position() - header - HEADER_SIZE);
      offset += count;
      length -= count;
    }
  }

  void commit() throws IOException {
    send(true);
    mounts.finish(mount, sending);
    committed = true;
  }

  /** Discards it, unless it has committed. */
  @Override
  public void close() {
    if (buffer != null) {
      Buffers.give(buffer);
      buffer = null;
    }
    if (!committed) {
      mounts.cleanUpAfter(sending, this::discard);
    }
  }

  private void send(boolean isLast) throws IOException {
    mounts.finish(mount, sending);
    ByteBuffer full = buffer.flip();
    buffer = null;
    header = NONE;
    sending = mounts.start(() -> store(full, isLast));
  }

  private Void store(ByteBuffer bytes, boolean isLast) throws IOException {
    try {
      if (file == null) {
        file = openInShuffle();
      }
      while (bytes.hasRemaining()) {
        file.write(bytes);
      }
      if (isLast) {
        file.close();
        Files.move(draft, map, StandardCopyOption.ATOMIC_MOVE);
      }
      return null;
    } catch (IOException e) {
      throw new IOException("Cannot write " + map + ": " + e, e);
    } finally {
      Buffers.give(bytes);
    }
  }

  /** Spark runs the maps again of a shuffle that it has cleaned up, or that has expired. */
  private FileChannel openInShuffle() throws IOException {
    try {
      return open();
    } catch (NoSuchFileException e) {
      shuffle.create(mount);
      return open();
    }
  }

  private FileChannel open() throws IOException {
    return FileChannel.open(
        draft,
        StandardOpenOption.WRITE,
        StandardOpenOption.CREATE,
        StandardOpenOption.TRUNCATE_EXISTING);
  }

  private Void discard() throws IOException {
    try (FileChannel open = file) {
      // After a restart the name may be that of this map's next try.
      if (open != null && Mount.at(mount.path()).incarnation().equals(mount.incarnation())) {
        Files.deleteIfExists(draft);
      }
    }
    return null;
  }
}
