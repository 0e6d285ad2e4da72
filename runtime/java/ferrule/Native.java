package ferrule;

import java.io.IOException;
import java.io.InputStream;
import java.net.JarURLConnection;
import java.net.URISyntaxException;
import java.net.URL;
import java.net.URLConnection;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;

/** Loads the libraries that jars hold, and declares the functions of Jni.cpp. */
final class Native {
  /** A model's library, which stays loaded. */
  static final class Library {
    long loadFunction;
    Path folder;
  }

  private static final Map<String, Library> libraries = new HashMap<>();
  private static boolean hasRuntime;

  private Native() {}

  static synchronized void loadRuntime() {
    if (!hasRuntime) {
      unpack(find("native/libferrule_runtime.so"), file -> System.load(file.toString()));
      unpack(find("native/libferrule_jni.so"), file -> System.load(file.toString()));
      hasRuntime = true;
    }
  }

  static synchronized Library library(String name) {
    loadRuntime();
    if (!libraries.containsKey(name)) {
      URL resource = find("models/" + name + ".so");
      Library library = new Library();
      unpack(resource, file -> library.loadFunction = findFunction(text(file), text(name + "_load")));
      library.folder = folderOfJar(resource);
      libraries.put(name, library);
    }
    return libraries.get(name);
  }

  /** A C string. JNI's own strings are not quite UTF-8. */
  static byte[] text(Object value) {
    return (value + "\0").getBytes(StandardCharsets.UTF_8);
  }

  private static URL find(String name) {
    URL resource = Native.class.getResource(name);
    if (resource == null) {
      throw new FerruleException("no jar on the class path holds ferrule/" + name, null);
    }
    return resource;
  }

  private static Path folderOfJar(URL resource) {
    try {
      URLConnection connection = resource.openConnection();
      URL jar = connection instanceof JarURLConnection ? ((JarURLConnection) connection).getJarFileURL() : null;
      return jar != null && jar.getProtocol().equals("file") ? Path.of(jar.toURI()).getParent() : Path.of(".");
    } catch (IOException | URISyntaxException failure) {
      throw new FerruleException("cannot find the jar of " + resource, failure);
    }
  }

  /** A library can be loaded only from a file, which may go once it is loaded. */
  private static void unpack(URL resource, Consumer<Path> load) {
    try (InputStream bytes = resource.openStream()) {
      Path folder = Files.createTempDirectory("ferrule").toAbsolutePath();
      Path file = folder.resolve("library.so");
      try {
        Files.copy(bytes, file);
        load.accept(file);
      } finally {
        Files.deleteIfExists(file);
        Files.delete(folder);
      }
    } catch (IOException | UnsatisfiedLinkError failure) {
      throw new FerruleException("cannot load " + resource + ": " + failure.getMessage(), failure);
    }
  }

  private static native long findFunction(byte[] library, byte[] name);

  static native long load(long loadFunction, byte[] folder);

  static native void bindSafetensors(long model, byte[] path);

  static native void initialize(long model);

  static native Tensor[] call(long model, byte[] entryPoint, Tensor[] inputs);

  static native void destroy(long model);

  static native void setThreadCount(int count);
}
