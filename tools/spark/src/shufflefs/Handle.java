package shufflefs;

import org.apache.spark.ShuffleDependency;
import org.apache.spark.shuffle.BaseShuffleHandle;
import org.apache.spark.shuffle.ShuffleHandle;

/** Takes a shuffle from the driver to the tasks. One that has fallen back has Spark's handle. */
final class Handle<K, V, C> extends BaseShuffleHandle<K, V, C> {
  private static final long serialVersionUID = 2;

  final ShuffleHandle sparks;
  final Shuffle shuffle;

  Handle(ShuffleHandle sparks, ShuffleDependency<K, V, C> dependency, Shuffle shuffle) {
    super(sparks.shuffleId(), dependency);
    this.sparks = sparks;
    this.shuffle = shuffle;
  }

  int partitions() {
    return dependency().partitioner().numPartitions();
  }
}
