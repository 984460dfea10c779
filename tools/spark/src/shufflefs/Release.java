package shufflefs;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.TaskContext;
import org.apache.spark.package$;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.scheduler.MapStatus$;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.util.collection.ExternalSorter;
import scala.Option;

/**
 * What differs between Spark's releases. The rest of the jar uses only what all of them have, with
 * Scala 2.12 and 2.13 alike.
 */
final class Release {
  private static final List<String> SUPPORTED = List.of("3.5.", "4.0.", "4.1.");
  private static final String VERSION = package$.MODULE$.SPARK_VERSION();
  private static final boolean HAS_ROW_CHECKSUMS = VERSION.startsWith("4.1.");

  private Release() {}

  /** The interfaces are internal to Spark, so another release could fail in mid-job. */
  static void check() {
    if (SUPPORTED.stream().noneMatch(VERSION::startsWith)) {
      throw new IllegalStateException(
          "shufflefs works with Spark 3.5, 4.0 and 4.1, not " + VERSION);
    }
  }

  /** Since 4.1, a map may keep a checksum of each partition's rows, whatever their order. */
  static Object[] rowChecksums(ShuffleDependency<?, ?, ?> dependency) {
    return HAS_ROW_CHECKSUMS
        ? (Object[]) call(() -> RowChecksums.OF.invoke(dependency))
        : new Object[0];
  }

  static void addRow(Object checksum, Object key, Object value) {
    try {
      RowChecksums.UPDATE.invoke(checksum, key, value);
    } catch (Throwable thrown) {
      throw Undeclared.raise(thrown);
    }
  }

  static MapStatus mapStatus(
      BlockManagerId location, long[] lengths, long mapId, Object[] rowChecksums) {
    return call(
        () -> {
          Object[] arguments =
              HAS_ROW_CHECKSUMS
                  ? new Object[] {
                    location, lengths, mapId, RowChecksums.JOIN.invoke(null, (Object) rowChecksums)
                  }
                  : new Object[] {location, lengths, mapId};
          return (MapStatus)
              method(MapStatus$.class, "apply").invoke(MapStatus$.MODULE$, arguments);
        });
  }

  /** One that only orders records by key. */
  @SuppressWarnings("unchecked")
  static <K, C> ExternalSorter<K, C, C> sorter(
      TaskContext context, ShuffleDependency<K, ?, C> dependency) {
    Constructor<?> constructor = ExternalSorter.class.getConstructors()[0];
    Object[] arguments = {
      context,
      Option.empty(),
      Option.empty(),
      dependency.keyOrdering(),
      dependency.serializer(),
      HAS_ROW_CHECKSUMS ? Array.newInstance(RowChecksums.TYPE, 0) : null
    };
    Object[] wanted = Arrays.copyOf(arguments, constructor.getParameterCount());
    return (ExternalSorter<K, C, C>) call(() -> constructor.newInstance(wanted));
  }

  static Object privateField(Object owner, String name) {
    return call(
        () -> {
          Field field = owner.getClass().getDeclaredField(name);
          field.setAccessible(true);
          return field.get(owner);
        });
  }

  private static Method method(Class<?> owner, String name) {
    return Arrays.stream(owner.getMethods())
        .filter(method -> method.getName().equals(name))
        .findFirst()
        .orElseThrow();
  }

  private interface Reflective<T> {
    T run() throws ReflectiveOperationException;
  }

  private static <T> T call(Reflective<T> action) {
    try {
      return action.run();
    } catch (InvocationTargetException e) {
      throw Undeclared.raise(e.getCause());
    } catch (ReflectiveOperationException e) {
      throw new IllegalStateException("shufflefs does not fit Spark " + VERSION, e);
    }
  }

  /** Loaded only where they exist. */
  private static final class RowChecksums {
    static final Method OF = method(ShuffleDependency.class, "rowBasedChecksums");
    static final Class<?> TYPE = OF.getReturnType().getComponentType();
    static final Method JOIN = method(TYPE, "getAggregatedChecksumValue");
    static final MethodHandle UPDATE =
        call(() -> MethodHandles.lookup().unreflect(method(TYPE, "update")));
  }
}
