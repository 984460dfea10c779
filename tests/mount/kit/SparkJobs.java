import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.StreamSupport;
import java.util.zip.CRC32;
import org.apache.spark.HashPartitioner;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.io.CompressionCodec$;
import org.apache.spark.rdd.ShuffledRDD;
import org.apache.spark.serializer.KryoSerializer;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.execution.ExplainMode;
import scala.Tuple2;
import scala.concurrent.Await;
import scala.concurrent.duration.Duration;

/** The jobs that SparkDriver runs. Each gives a digest of its result. */
final class SparkJobs {
  private static final int MAPS = 6;

  private final SparkSession spark;
  private Dataset<Row> frame;
  private JavaPairRDD<Integer, byte[]> held;

  /** A task that comes to it makes FOLDER/reached, and waits for FOLDER/open. */
  record Gate(String folder) implements Serializable {
    void pass() throws IOException, InterruptedException {
      if (!folder.isEmpty() && Files.notExists(Path.of(folder, "open"))) {
        Files.writeString(Path.of(folder, "reached"), "");
        while (Files.notExists(Path.of(folder, "open"))) {
          Thread.sleep(20);
        }
      }
    }
  }

  SparkJobs(SparkSession spark) {
    this.spark = spark;
  }

  Map<String, Object> query(String text) throws Exception {
    frame = spark.sql(text);
    return collectAgain();
  }

  /** Spark cleans up after frames that are made so, and not after those of spark.sql. */
  Map<String, Object> groupFrame() throws Exception {
    frame = spark.range(0, 9000, 1, 3).selectExpr("id % 100 AS k").groupBy("k").count();
    return collectAgain();
  }

  Map<String, Object> collectAgain() throws Exception {
    List<Row> rows = frame.collectAsList();
    String details = frame.queryExecution().explainString(ExplainMode.fromString("formatted"));
    var statistics = Pattern.compile("Statistics\\(.*\\)").matcher(details).results();
    return Map.of(
        "rows", digest(rows, false),
        "in_order", digest(rows, true),
        "plan", frame.queryExecution().executedPlan().toString(),
        "statistics", statistics.map(MatchResult::group).toList());
  }

  /** Of the maps of the newest shuffle. By reflection, since only Spark 4.1 has them. */
  List<Object> rowChecksums() throws Exception {
    var tracker = (MapOutputTrackerMaster) spark.sparkContext().env().mapOutputTracker();
    int newest = spark.sparkContext().newShuffleId() - 1;
    List<Object> checksums = new ArrayList<>();
    for (var status : tracker.shuffleStatuses().apply(newest).mapStatuses()) {
      checksums.add(status.getClass().getMethod("checksumValue").invoke(status));
    }
    return checksums;
  }

  String rddJob(String name) throws Exception {
    JavaPairRDD<Integer, Long> numbers =
        seeds(MAPS)
            .flatMapToPair(
                seed ->
                    new Random(seed)
                        .ints(3000, 0, 1_000_000)
                        .mapToObj(number -> new Tuple2<>(number % 997, (long) number))
                        .iterator());
    return switch (name) {
      case "reduceByKey" -> digest(numbers.reduceByKey(Long::sum, 5).collect(), false);
      case "groupByKey" -> digest(numbers.groupByKey(5).mapValues(SparkJobs::sum).collect(), false);
      case "sortByKey" -> digest(numbers.sortByKey(false, 5).keys().collect(), true);
      default -> throw new IllegalArgumentException(name);
    };
  }

  /** Runs only the maps of a shuffle of incompressible records, 10 KB each. */
  int mapStage(int maps, int partitions, int records, Gate gate) throws Exception {
    held =
        seeds(maps)
            .flatMapToPair(seed -> recordsOf(seed * records, (seed + 1) * records, gate))
            .partitionBy(new HashPartitioner(partitions));
    ((ShuffledRDD<?, ?, ?>) held.rdd()).setSerializer(new KryoSerializer(new SparkConf()));
    var shuffle = (ShuffleDependency<?, ?, ?>) held.rdd().dependencies().head();
    Await.result(spark.sparkContext().submitMapStage(shuffle), Duration.Inf());
    return shuffle.shuffleId();
  }

  /** Tasks come to the gate at their first record, and so in the middle of a read. */
  String reduceStage(Gate gate) throws Exception {
    JavaPairRDD<Integer, Integer> hashes =
        held.mapValues(
            value -> {
              gate.pass();
              return crc(value);
            });
    return digest(hashes.collect(), false);
  }

  /** What the reduce stage should give, found without Spark. */
  static String expected(int records) throws Exception {
    return digest(
        IntStream.range(0, records).mapToObj(key -> new Tuple2<>(key, crc(noise(key)))).toList(),
        false);
  }

  boolean clean() {
    held.rdd().cleanShuffleDependencies(true);
    return true;
  }

  boolean forget() {
    held = null;
    System.gc();
    return true;
  }

  static String decode(String codec, Path block) throws Exception {
    var stored = new ByteArrayInputStream(Files.readAllBytes(block));
    var sparks = CompressionCodec$.MODULE$.createCodec(new SparkConf(), codec);
    try (var in = sparks.compressedInputStream(stored)) {
      return sha256(in.readAllBytes());
    }
  }

  private JavaRDD<Integer> seeds(int count) {
    List<Integer> seeds = IntStream.range(0, count).boxed().toList();
    return new JavaSparkContext(spark.sparkContext()).parallelize(seeds, count);
  }

  private static Iterator<Tuple2<Integer, byte[]>> recordsOf(int first, int end, Gate gate)
      throws Exception {
    gate.pass();
    return IntStream.range(first, end).mapToObj(key -> new Tuple2<>(key, noise(key))).iterator();
  }

  private static byte[] noise(int key) {
    byte[] bytes = new byte[10_000];
    new SplittableRandom(key).nextBytes(bytes);
    return bytes;
  }

  private static int crc(byte[] bytes) {
    CRC32 crc = new CRC32();
    crc.update(bytes);
    return (int) crc.getValue();
  }

  private static long sum(Iterable<Long> values) {
    return StreamSupport.stream(values.spliterator(), false).mapToLong(value -> value).sum();
  }

  private static String digest(List<?> rows, boolean ordered) throws Exception {
    var lines = rows.stream().map(Object::toString);
    String text = String.join("\n", (ordered ? lines : lines.sorted()).toList());
    return rows.size() + " rows, " + sha256(text.getBytes());
  }

  private static String sha256(byte[] bytes) throws Exception {
    return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(bytes));
  }
}
