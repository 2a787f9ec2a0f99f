import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.UpdateSchema;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.types.Types;

/** Java's side of compare.py: `Timer WAREHOUSE TABLE..` makes the ten changes to each table, and prints the milliseconds. */
public class Timer {
  public static void main(String[] arguments) {
    HadoopTables tables = new HadoopTables(new Configuration());
    for (int table = 1; table < arguments.length; table++) {
      long started = System.nanoTime();
      UpdateSchema update = tables.load("file://" + arguments[0] + "/db/" + arguments[table]).updateSchema();
      for (int index = 0; index < 3; index++) {
        update.renameColumn("c" + index, "r" + index).updateColumn("c" + (index + 3), Types.LongType.get());
      }
      for (int index = 0; index < 2; index++) {
        update.deleteColumn("c" + (index + 6)).addColumn("n" + index, Types.StringType.get());
      }
      update.commit();
      System.out.println((System.nanoTime() - started) / 1e6);
    }
  }
}
