package org.apache.commons.lang3.stream;

import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/** Iceberg's reader of variants calls this method of Commons Lang 3.13, and Spark 3.5 ships 3.12. */
public class Streams {
  public static <T> Stream<T> of(Iterable<T> items) {
    return StreamSupport.stream(items.spliterator(), false);
  }
}
