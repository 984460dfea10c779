import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.StreamSupport;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.FetchFailed;
import org.apache.spark.HashPartitioner;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.Success$;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.io.CompressionCodec$;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;
import scala.concurrent.Await;
import scala.concurrent.duration.Duration;
import scala.jdk.javaapi.CollectionConverters;

/**
 * The Spark application of test_spark_plugin.py. It takes a JSON list of words a line, and answers
 * each with the result and the tasks that ended meanwhile. It is in Java because PySpark's RDDs
 * combine and sort in Python, which would leave those parts of the reader untried.
 */
public final class SparkDriver extends SparkListener {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final int MAPS = 6;

  private final List<Map<String, Object>> tasks = new ArrayList<>();
  private SparkSession spark;
  private JavaPairRDD<Integer, byte[]> held;

  public static void main(String[] unused) throws Exception {
    SparkDriver driver = new SparkDriver();
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = commands.readLine()) != null; ) {
      String[] words = JSON.readValue(line, String[].class);
      System.out.println(JSON.writeValueAsString(driver.answer(words)));
    }
    driver.stop();
  }

  private Map<String, Object> answer(String[] words) {
    try {
      Object result = run(words);
      if (spark != null) {
        spark.sparkContext().listenerBus().waitUntilEmpty(60_000);
      }
      return Map.of("result", result, "tasks", takeTasks());
    } catch (Exception e) {
      return Map.of("error", ExceptionUtils.getStackTrace(e), "tasks", takeTasks());
    }
  }

  private Object run(String[] words) throws Exception {
    return switch (words[0]) {
      case "start" -> start(List.of(words).subList(1, words.length));
      case "stop" -> stop();
      case "executors" -> executors();
      case "kill-executors" -> killExecutors();
      case "sql" -> query(spark.sql(words[1]));
      case "reduceByKey" -> digest(numbers().reduceByKey(Long::sum, 5).collect(), false);
      case "groupByKey" ->
          digest(numbers().groupByKey(5).mapValues(SparkDriver::sum).collect(), false);
      case "sortByKey" -> digest(numbers().sortByKey(false, 5).keys().collect(), true);
      case "map-stage" -> mapStage(Integer.parseInt(words[1]), Integer.parseInt(words[2]));
      case "reduce-stage" -> digest(held.mapValues(SparkDriver::sha256).collect(), false);
      case "reduce-stage-killing" -> reduceStageKilling(Long.parseLong(words[1]));
      case "expected" -> expected(Integer.parseInt(words[1]));
      case "forget" -> forget();
      case "decode" -> decode(words[1], Path.of(words[2]));
      default -> throw new IllegalArgumentException(words[0]);
    };
  }

  private boolean start(List<String> settings) {
    stop();
    SparkConf conf = new SparkConf();
    settings.stream().map(text -> text.split("=", 2)).forEach(pair -> conf.set(pair[0], pair[1]));
    spark = SparkSession.builder().config(conf).getOrCreate();
    spark.sparkContext().addSparkListener(this);
    return true;
  }

  private boolean stop() {
    if (spark != null) {
      spark.stop();
      spark = null;
    }
    return true;
  }

  private List<String> executors() {
    return CollectionConverters.asJava(spark.sparkContext().getExecutorIds());
  }

  /** Under local-cluster the workers are in this process, so executors are among its children. */
  private long killExecutors() {
    String application = spark.sparkContext().applicationId();
    return ProcessHandle.current()
        .children()
        .filter(child -> hasArgument(child, application))
        .filter(ProcessHandle::destroyForcibly)
        .count();
  }

  /** ProcessHandle.info cuts long command lines short. */
  private static boolean hasArgument(ProcessHandle process, String argument) {
    try {
      return Files.readString(Path.of("/proc/" + process.pid() + "/cmdline"))
          .contains("\0" + argument + "\0");
    } catch (IOException ended) {
      return false;
    }
  }

  private static Map<String, Object> query(Dataset<Row> frame) throws Exception {
    List<Row> rows = frame.collectAsList();
    return Map.of(
        "rows", digest(rows, false),
        "in_order", digest(rows, true),
        "plan", frame.queryExecution().executedPlan().toString());
  }

  private JavaRDD<Integer> seeds() {
    List<Integer> seeds = IntStream.range(0, MAPS).boxed().toList();
    return new JavaSparkContext(spark.sparkContext()).parallelize(seeds, MAPS);
  }

  private JavaPairRDD<Integer, Long> numbers() {
    return seeds()
        .flatMapToPair(
            seed ->
                new Random(seed)
                    .ints(3000, 0, 1_000_000)
                    .mapToObj(number -> new Tuple2<>(number % 997, (long) number))
                    .iterator());
  }

  /** Runs only the maps of a shuffle of incompressible records, 10 KB each. */
  private int mapStage(int partitions, int records) throws Exception {
    held =
        seeds()
            .flatMapToPair(
                seed ->
                    IntStream.range(seed * records, (seed + 1) * records)
                        .mapToObj(key -> new Tuple2<>(key, noise(key)))
                        .iterator())
            .partitionBy(new HashPartitioner(partitions));
    Await.result(spark.sparkContext().submitMapStage(heldShuffle()), Duration.Inf());
    return heldShuffle().shuffleId();
  }

  /** Kills the test's daemon from within the first attempt, and so in the middle of a read. */
  private String reduceStageKilling(long pid) throws Exception {
    JavaPairRDD<Integer, String> hashes =
        held.mapValues(
            value -> {
              if (TaskContext.get().attemptNumber() == 0) {
                ProcessHandle.of(pid).ifPresent(ProcessHandle::destroyForcibly);
              }
              return sha256(value);
            });
    return digest(hashes.collect(), false);
  }

  /** What the reduce stage should give, found without Spark. */
  private static String expected(int records) throws Exception {
    List<Tuple2<Integer, String>> rows = new ArrayList<>();
    for (int key = 0; key < MAPS * records; key++) {
      rows.add(new Tuple2<>(key, sha256(noise(key))));
    }
    return digest(rows, false);
  }

  private ShuffleDependency<?, ?, ?> heldShuffle() {
    return (ShuffleDependency<?, ?, ?>) held.rdd().dependencies().head();
  }

  private boolean forget() {
    held = null;
    System.gc();
    return true;
  }

  private static byte[] noise(int key) {
    byte[] bytes = new byte[10_000];
    new Random(key).nextBytes(bytes);
    return bytes;
  }

  private static long sum(Iterable<Long> values) {
    return StreamSupport.stream(values.spliterator(), false).mapToLong(value -> value).sum();
  }

  private static String decode(String codec, Path block) throws Exception {
    var stored = new ByteArrayInputStream(Files.readAllBytes(block));
    var sparks = CompressionCodec$.MODULE$.createCodec(new SparkConf(), codec);
    try (var in = sparks.compressedInputStream(stored)) {
      return sha256(in.readAllBytes());
    }
  }

  private static String digest(List<?> rows, boolean ordered) throws Exception {
    var lines = rows.stream().map(Object::toString);
    String text = String.join("\n", (ordered ? lines : lines.sorted()).toList());
    return rows.size() + " rows, " + sha256(text.getBytes());
  }

  private static String sha256(byte[] bytes) throws Exception {
    return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(bytes));
  }

  private synchronized List<Map<String, Object>> takeTasks() {
    var ended = List.copyOf(tasks);
    tasks.clear();
    return ended;
  }

  @Override
  public synchronized void onTaskEnd(SparkListenerTaskEnd end) {
    Map<String, Object> task = new HashMap<>();
    task.put("is_map", end.taskType().equals("ShuffleMapTask"));
    task.put("index", end.taskInfo().partitionId());
    task.put("id", end.taskInfo().taskId());
    task.put("executor", end.taskInfo().executorId());
    task.put("succeeded", end.reason() == Success$.MODULE$);
    if (end.reason() instanceof TaskFailedReason failure) {
      task.put("failure", failure.toErrorString());
    }
    if (end.reason() instanceof FetchFailed failure && failure.bmAddress() != null) {
      task.put("blamed", failure.bmAddress().executorId());
    }
    if (end.taskMetrics() != null) {
      var read = end.taskMetrics().shuffleReadMetrics();
      var written = end.taskMetrics().shuffleWriteMetrics();
      task.put("records_read", read.recordsRead());
      task.put("local_bytes", read.localBytesRead());
      task.put("remote_bytes", read.remoteBytesRead());
      task.put("blocks_read", read.totalBlocksFetched());
      task.put("bytes_written", written.bytesWritten());
    }
    tasks.add(task);
  }
}
