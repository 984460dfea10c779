package shufflefs;

import java.io.IOException;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.shuffle.api.ShuffleDataIO;
import org.apache.spark.shuffle.api.ShuffleDriverComponents;
import org.apache.spark.shuffle.api.ShuffleExecutorComponents;
import org.apache.spark.shuffle.api.ShuffleMapOutputWriter;
import org.apache.spark.shuffle.api.SingleSpillShuffleMapOutputWriter;
import org.apache.spark.shuffle.sort.io.LocalDiskShuffleDataIO;

/** For spark.shuffle.sort.io.plugin.class: Spark's writers' output, and the driver's hooks. */
public final class DataIO implements ShuffleDataIO {
  private final SparkConf conf;

  public DataIO(SparkConf conf) {
    Release.check();
    Manager.require(conf, "spark.shuffle.manager", Manager.class);
    this.conf = conf;
  }

  @Override
  public ShuffleExecutorComponents executor() {
    return new OnExecutor(new LocalDiskShuffleDataIO(conf).executor());
  }

  @Override
  public ShuffleDriverComponents driver() {
    return new OnDriver();
  }

  /** The maps of a shuffle that has fallen back go to Spark's own files. */
  private record OnExecutor(ShuffleExecutorComponents sparks) implements ShuffleExecutorComponents {
    @Override
    public void initializeExecutor(String appId, String executorId, Map<String, String> extra) {
      sparks.initializeExecutor(appId, executorId, extra);
    }

    @Override
    public ShuffleMapOutputWriter createMapOutputWriter(int shuffleId, long mapId, int partitions)
        throws IOException {
      MapOutput ours = Manager.get().outputOf(mapId);
      return ours != null ? ours : sparks.createMapOutputWriter(shuffleId, mapId, partitions);
    }

    @Override
    public Optional<SingleSpillShuffleMapOutputWriter> createSingleFileMapOutputWriter(
        int shuffleId, long mapId) throws IOException {
      return Manager.get().outputOf(mapId) != null
          ? Optional.empty()
          : sparks.createSingleFileMapOutputWriter(shuffleId, mapId);
    }
  }

  private static final class OnDriver implements ShuffleDriverComponents {
    @Override
    public Map<String, String> initializeApplication() {
      return Map.of();
    }

    @Override
    public boolean supportsReliableStorage() {
      return true;
    }

    @Override
    public void removeShuffle(int shuffleId, boolean blocking) {
      Manager.get().shuffles().remove(shuffleId);
      // Executors keep map statuses and ids until they are told.
      SparkEnv.get().blockManager().master().removeShuffle(shuffleId, blocking);
    }

    @Override
    public void cleanupApplication() {
      // There is none if the application is refused at its start.
      if (SparkEnv.get().shuffleManager() instanceof Manager manager) {
        manager.shuffles().close();
      }
    }
  }
}
