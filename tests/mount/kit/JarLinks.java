import java.io.IOException;
import java.lang.invoke.MethodType;
import java.lang.reflect.Executable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.jar.JarFile;
import java.util.stream.Stream;
import org.apache.xbean.asm9.ClassReader;
import org.apache.xbean.asm9.ClassVisitor;
import org.apache.xbean.asm9.MethodVisitor;
import org.apache.xbean.asm9.Opcodes;

/** Finds the calls of a jar that this release of Spark lacks, whether or not a test makes them. */
final class JarLinks extends ClassVisitor {
  final List<String> missing = new ArrayList<>();
  int checked;

  JarLinks(String path) throws IOException {
    super(Opcodes.ASM9);
    try (JarFile jar = new JarFile(path)) {
      for (var entry : Collections.list(jar.entries())) {
        if (entry.getName().endsWith(".class")) {
          new ClassReader(jar.getInputStream(entry)).accept(this, 0);
        }
      }
    }
  }

  @Override
  public MethodVisitor visitMethod(
      int access, String name, String type, String signature, String[] exceptions) {
    return new MethodVisitor(Opcodes.ASM9) {
      @Override
      public void visitMethodInsn(int code, String owner, String name, String type, boolean face) {
        if (!owner.startsWith("java/") && !owner.startsWith("[")) {
          checked++;
          if (!exists(owner.replace('/', '.'), name, type, face)) {
            missing.add(owner + "." + name + type);
          }
        }
      }
    };
  }

  private static boolean exists(String owner, String name, String type, boolean isInterface) {
    try {
      Class<?> found = Class.forName(owner, false, JarLinks.class.getClassLoader());
      return found.isInterface() == isInterface && has(found, name, type);
    } catch (ClassNotFoundException | LinkageError e) {
      return false;
    }
  }

  private static boolean has(Class<?> owner, String name, String type) {
    if (name.equals("<init>")) {
      return Arrays.stream(owner.getDeclaredConstructors())
          .anyMatch(constructor -> typeOf(void.class, constructor).equals(type));
    }
    return Stream.concat(Stream.of(owner.getDeclaredMethods()), Stream.of(owner.getMethods()))
            .anyMatch(m -> m.getName().equals(name) && typeOf(m.getReturnType(), m).equals(type))
        || (owner.getSuperclass() != null && has(owner.getSuperclass(), name, type));
  }

  private static String typeOf(Class<?> result, Executable method) {
    return MethodType.methodType(result, method.getParameterTypes()).toMethodDescriptorString();
  }
}
