import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;

/** Follows a subscription with pgjdbc. */
public class Follow {
    static final String DECLARE = "DECLARE c SUBSCRIPTION CURSOR FOR s SINCE ";
    static final String FETCH = "FETCH 1 FROM c WITH (timeout = '10 ms')";

    public static void main(String[] arguments) throws Exception {
        try (Connection connection = DriverManager.getConnection(System.getenv("JDBC_URL"))) {
            connection.createStatement().execute(DECLARE + "begin()");
            PreparedStatement fetch = connection.prepareStatement(FETCH);
            PreparedStatement resume = connection.prepareStatement(DECLARE + "?");
            for (ResultSet row = fetch.executeQuery(); row.next(); row = fetch.executeQuery()) {
                System.out.println(row.getInt("id") + " " + row.getString("op"));
                resume.setLong(1, row.getLong("rw_timestamp") + 1);
                connection.createStatement().execute("CLOSE c");
                resume.execute();
            }
        }
    }
}
