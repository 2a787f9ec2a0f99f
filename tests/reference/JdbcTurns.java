// Iceberg Java's turns at a JDBC catalog that it shares with us.
// java -cp "ICEBERG_RUNTIME_JAR:PYSPARK/jars/*:JDBC_DRIVER" JdbcTurns.java create|evolve NAMESPACE KEY=VALUE...
import java.util.*;
import org.apache.iceberg.*;
import org.apache.iceberg.catalog.*;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.types.Types;

public class JdbcTurns {
  public static void main(String[] arguments) throws Exception {
    Map<String, String> properties = new HashMap<>();
    for (String pair : Arrays.copyOfRange(arguments, 2, arguments.length)) {
      properties.put(pair.split("=", 2)[0], pair.split("=", 2)[1]);
    }
    try (JdbcCatalog catalog = new JdbcCatalog()) {
      catalog.setConf(new org.apache.hadoop.conf.Configuration());
      catalog.initialize("iceberg", properties);
      Namespace namespace = Namespace.of(arguments[1]);
      if (arguments[0].equals("create")) {
        catalog.createNamespace(namespace);
        Schema schema = new Schema(Types.NestedField.optional(1, "a", Types.IntegerType.get()));
        catalog.createTable(TableIdentifier.of(namespace, "t"), schema);
        return;
      }
      for (TableIdentifier name : catalog.listTables(namespace)) {
        Table table = catalog.loadTable(name);
        table.updateSchema().addColumn("java", Types.StringType.get()).commit();
        for (FileScanTask task : table.newScan().planFiles()) {
          System.out.println(name.name() + " " + task.file().recordCount());
        }
      }
    }
  }
}
