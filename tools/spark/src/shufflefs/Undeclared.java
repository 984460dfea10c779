package shufflefs;

/** Spark acts on the class of some checked exceptions that its Scala interfaces do not declare. */
final class Undeclared {
  private Undeclared() {}

  @SuppressWarnings("unchecked")
  static <T extends Throwable> RuntimeException raise(Throwable thrown) throws T {
    throw (T) thrown;
  }
}
