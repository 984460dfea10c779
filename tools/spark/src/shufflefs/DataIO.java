package shufflefs;

import java.util.Map;
import java.util.Optional;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.shuffle.api.ShuffleDataIO;
import org.apache.spark.shuffle.api.ShuffleDriverComponents;
import org.apache.spark.shuffle.api.ShuffleExecutorComponents;
import org.apache.spark.shuffle.api.ShuffleMapOutputWriter;
import org.apache.spark.shuffle.api.SingleSpillShuffleMapOutputWriter;

/** For spark.shuffle.sort.io.plugin.class: the maps' output and the driver's clean-up hooks. */
public final class DataIO implements ShuffleDataIO {
  public DataIO(SparkConf conf) {
    Manager.require(conf, "spark.shuffle.manager", Manager.class);
  }

  @Override
  public ShuffleExecutorComponents executor() {
    return new OnExecutor();
  }

  @Override
  public ShuffleDriverComponents driver() {
    return new OnDriver();
  }

  private static final class OnExecutor implements ShuffleExecutorComponents {
    @Override
    public void initializeExecutor(String appId, String executorId, Map<String, String> extra) {}

    @Override
    public ShuffleMapOutputWriter createMapOutputWriter(int shuffleId, long mapId, int partitions) {
      return new MapOutput(Manager.get().mapFile(mapId), partitions);
    }

    @Override
    public Optional<SingleSpillShuffleMapOutputWriter> createSingleFileMapOutputWriter(
        int shuffleId, long mapId) {
      return Optional.of(
          (spill, lengths, checksums) ->
              new MapOutput(Manager.get().mapFile(mapId), lengths.length).commit(spill, lengths));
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
      Manager.get().shuffles().close();
    }
  }
}
