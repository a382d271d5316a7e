import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;

/** pgjdbc: statements run until they turn binary, batches, a fetch size and DatabaseMetaData. */
public class Main {
    public static void main(String[] arguments) throws Exception {
        try (Connection connection = DriverManager.getConnection(System.getenv("JDBC_URL"))) {
            int count = 0;
            for (String line : Files.readAllLines(Path.of("values.tsv"))) {
                String[] fields = line.split("\t");
                roundTrip(connection, "t" + count++, fields[0], fields[1]);
            }
            transactions(connection);
            metadata(connection.getMetaData());
        }
    }

    /** The driver prepares on the server, and asks for binary, from the fifth run on. */
    static void roundTrip(Connection connection, String table, String type, String text)
            throws SQLException {
        connection.createStatement().execute("CREATE TABLE " + table + " (v " + type + ")");
        PreparedStatement echo = connection.prepareStatement("SELECT ?::" + type);
        echo.setObject(1, text, Types.OTHER);
        Object value = null;
        for (int run = 0; run < 10; run++) {
            ResultSet rows = echo.executeQuery();
            rows.next();
            value = rows.getObject(1);
            echo.setObject(1, value);
        }
        PreparedStatement insert =
                connection.prepareStatement("INSERT INTO " + table + " VALUES (?)");
        insert.setObject(1, value);
        insert.execute();
        show(connection.createStatement().executeQuery("SELECT v::text AS v FROM " + table), "v");
    }

    static void transactions(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        Statement statement = connection.createStatement();
        statement.execute("CREATE TABLE items (id int PRIMARY KEY, name varchar(9) NOT NULL)");
        statement.execute("CREATE INDEX by_name ON items (name)");
        PreparedStatement insert =
                connection.prepareStatement(
                        "INSERT INTO items VALUES (?, ?)", Statement.RETURN_GENERATED_KEYS);
        for (int id = 0; id < 12; id++) {
            insert.setInt(1, id);
            insert.setString(2, "n" + id);
            insert.addBatch();
        }
        insert.executeBatch();
        show(insert.getGeneratedKeys(), "id");
        connection.commit();
        try {
            System.out.println(statement.executeUpdate("DELETE FROM items WHERE id > 3"));
            statement.execute("INSERT INTO items VALUES (20, 'much too long')");
            throw new AssertionError("a value that is too long was stored");
        } catch (SQLException error) {
            System.out.println(error.getSQLState());
            connection.rollback();
        }
        statement.setFetchSize(5);
        ResultSet rows = statement.executeQuery("SELECT * FROM items ORDER BY id");
        System.out.println(
                rows.getMetaData().isNullable(2) + " " + rows.getMetaData().getTableName(2));
        show(rows, "id", "name");
        statement.execute("CREATE MATERIALIZED VIEW feed AS SELECT name FROM items");
        connection.setAutoCommit(true);
    }

    static void metadata(DatabaseMetaData data) throws SQLException {
        String[] kinds = {"TABLE", "VIEW", "MATERIALIZED VIEW"};
        show(data.getSchemas(null, "public"), "TABLE_SCHEM");
        show(data.getTables(null, "public", "%", kinds), "TABLE_NAME", "TABLE_TYPE");
        show(
                data.getColumns(null, "public", "%", "%"),
                "TABLE_NAME",
                "COLUMN_NAME",
                "DATA_TYPE",
                "TYPE_NAME",
                "COLUMN_SIZE",
                "IS_NULLABLE");
        show(data.getPrimaryKeys(null, "public", "items"), "COLUMN_NAME", "PK_NAME");
        show(
                data.getIndexInfo(null, "public", "items", false, true),
                "INDEX_NAME",
                "COLUMN_NAME",
                "NON_UNIQUE");
        show(data.getImportedKeys(null, "public", "items"), "FK_NAME");
        show(data.getBestRowIdentifier(null, "public", "items", 0, true), "COLUMN_NAME");
        show(data.getFunctions(null, "public", "%"), "FUNCTION_NAME");
        show(data.getProcedures(null, "public", "%"), "PROCEDURE_NAME");
        show(data.getUDTs(null, "public", "%", new int[] {Types.DISTINCT}), "TYPE_NAME");
        System.out.println(data.getTablePrivileges(null, "public", "items").next());
        System.out.println(data.getTypeInfo().next() + " " + data.getCatalogs().next());
        System.out.println(data.getMaxTableNameLength() + " " + data.getSQLKeywords().isEmpty());
    }

    static void show(ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            for (String column : columns) {
                System.out.print(column + "=" + rows.getString(column) + " ");
            }
            System.out.println();
        }
    }
}
