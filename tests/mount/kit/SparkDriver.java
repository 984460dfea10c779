import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.FetchFailed;
import org.apache.spark.SparkConf;
import org.apache.spark.Success$;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.sql.SparkSession;

/**
 * The Spark application of the plug-in's tests. It takes a JSON list of words a line, and answers
 * each with the result and the tasks that ended meanwhile. It is in Java because PySpark's RDDs
 * combine and sort in Python, which would leave those parts of the reader untried.
 */
public final class SparkDriver extends SparkListener {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final List<Map<String, Object>> tasks = new ArrayList<>();
  private SparkSession spark;
  private SparkJobs jobs;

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
      case "links" -> links(new JarLinks(words[1]));
      case "sql" -> jobs.query(words[1]);
      case "group-frame" -> jobs.groupFrame();
      case "collect-again" -> jobs.collectAgain();
      case "row-checksums" -> jobs.rowChecksums();
      case "rdd" -> jobs.rddJob(words[1]);
      case "map-stage" ->
          jobs.mapStage(
              Integer.parseInt(words[1]),
              Integer.parseInt(words[2]),
              Integer.parseInt(words[3]),
              new SparkJobs.Gate(words[4]));
      case "reduce-stage" -> jobs.reduceStage(new SparkJobs.Gate(words[1]));
      case "expected" -> SparkJobs.expected(Integer.parseInt(words[1]));
      case "clean" -> jobs.clean();
      case "forget" -> jobs.forget();
      case "decode" -> SparkJobs.decode(words[1], Path.of(words[2]));
      default -> throw new IllegalArgumentException(words[0]);
    };
  }

  private boolean start(List<String> settings) {
    stop();
    SparkConf conf = new SparkConf();
    settings.stream().map(text -> text.split("=", 2)).forEach(pair -> conf.set(pair[0], pair[1]));
    spark = SparkSession.builder().config(conf).getOrCreate();
    spark.sparkContext().addSparkListener(this);
    jobs = new SparkJobs(spark);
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
    List<String> ids = new ArrayList<>();
    spark.sparkContext().getExecutorIds().foreach(ids::add);
    return ids;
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

  private static Map<String, Object> links(JarLinks links) {
    return Map.of("checked", links.checked, "missing", links.missing);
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
      task.put("records_written", written.recordsWritten());
      task.put("write_ns", written.writeTime());
      task.put("spilled_bytes", end.taskMetrics().diskBytesSpilled());
      task.put("peak_memory", end.taskMetrics().peakExecutionMemory());
    }
    tasks.add(task);
  }
}
