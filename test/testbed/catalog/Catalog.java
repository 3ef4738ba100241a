import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/** Serves a REST catalog on a loopback port, with its database in a folder. */
public final class Catalog {
    public static void main(String[] args) throws Exception {
        String folder = args[0];
        JdbcCatalog tables = new JdbcCatalog();
        tables.setConf(new Configuration());
        tables.initialize("test", Map.of(
                "uri", "jdbc:sqlite:" + folder + "/catalog.db", "warehouse", "file://" + folder + "/warehouse",
                "clients", "1", "jdbc.schema-version", "V1"));
        ServletContextHandler routes = new ServletContextHandler();
        routes.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(tables))), "/*");
        Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[1])));
        // Clients may put a control character between the levels of a namespace.
        routes.getServletHandler().setDecodeAmbiguousURIs(true);
        server.getConnectors()[0].getConnectionFactory(HttpConnectionFactory.class)
                .getHttpConfiguration().setUriCompliance(UriCompliance.UNSAFE);
        server.setHandler(routes);
        server.start();
        server.join();
    }
}
