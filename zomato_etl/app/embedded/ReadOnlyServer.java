// Compiled at run time by Spark's Janino, which has no lambdas and does not infer generic types.
package org.apache.hive.service.cli.thrift;

import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.net.InetSocketAddress;
import java.security.MessageDigest;
import java.util.HashMap;
import java.util.Map;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.CallbackHandler;
import javax.security.auth.callback.PasswordCallback;
import javax.security.sasl.AuthenticationException;
import javax.security.sasl.AuthorizeCallback;
import org.apache.hive.service.rpc.thrift.*;
import org.apache.spark.sql.classic.SparkSession;
import org.apache.thrift.server.TServer;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TSaslServerTransport;
import org.apache.thrift.transport.TServerSocket;

/**
 * A second HiveServer2 listener on loopback, with its own password. It forwards metadata calls, and
 * the statements that ReadOnlyPolicy accepts, to the owner's listener.
 */
public class ReadOnlyServer implements CallbackHandler, InvocationHandler, Runnable {
  private static final String ALLOWED_CALLS =
      "(Open|Close)Session|ExecuteStatement|FetchResults|(Cancel|Close)Operation|SetClientInfo"
          + "|Get(Info|TypeInfo|Catalogs|Schemas|Tables|TableTypes|Columns|Functions|PrimaryKeys"
          + "|CrossReference|OperationStatus|ResultSetMetadata|QueryId)";

  private final ThriftCLIService ownerListener;
  private final SparkSession parserSession;
  private final byte[] password;
  private final TServerSocket socket;
  private final TServer server;

  /** Listen on `port`, or on a free port if it is 0. */
  public ReadOnlyServer(ThriftCLIService owner, SparkSession spark, String password, int port)
      throws Exception {
    this.ownerListener = owner;
    this.parserSession = spark.newSession();
    this.password = password.getBytes();
    this.socket = new TServerSocket(new InetSocketAddress("127.0.0.1", port));
    Class[] interfaces = {TCLIService.Iface.class};
    Object service = Proxy.newProxyInstance(getClass().getClassLoader(), interfaces, this);
    TThreadPoolServer.Args arguments = new TThreadPoolServer.Args(socket);
    arguments.processor(new TCLIService.Processor((TCLIService.Iface) service));
    arguments.transportFactory(
        new TSaslServerTransport.Factory("PLAIN", "CUSTOM", null, new HashMap(), this));
    this.server = new TThreadPoolServer(arguments);
    server.setServerEventHandler(owner.serverEventHandler); // closes a lost client's session
    new Thread(this, "read-only-server").start();
  }

  /** Return the port that the listener is bound to. */
  public int getPort() {
    return socket.getServerSocket().getLocalPort();
  }

  /** Serve until the JVM exits. */
  public void run() {
    server.serve();
  }

  /** Authenticate a connection. Any user name is accepted. */
  public void handle(Callback[] callbacks) throws IOException {
    boolean isAuthenticated = false;
    for (Callback callback : callbacks) {
      if (callback instanceof PasswordCallback) {
        byte[] provided = new String(((PasswordCallback) callback).getPassword()).getBytes();
        isAuthenticated = MessageDigest.isEqual(password, provided);
      } else if (callback instanceof AuthorizeCallback) {
        ((AuthorizeCallback) callback).setAuthorized(true);
      }
    }
    if (!isAuthenticated) throw new AuthenticationException("wrong password");
  }

  /** Forward one Thrift call, or respond with an error status if it is not allowed. */
  public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
    try {
      if (!method.getName().matches(ALLOWED_CALLS)) ReadOnlyPolicy.reject(method.getName());
      if (arguments[0] instanceof TOpenSessionReq) restrictSession((TOpenSessionReq) arguments[0]);
      if (arguments[0] instanceof TExecuteStatementReq) {
        TExecuteStatementReq request = (TExecuteStatementReq) arguments[0];
        request.unsetConfOverlay();
        ReadOnlyPolicy.checkStatement(parserSession, request.getStatement());
      }
    } catch (Exception error) {
      return buildErrorResponse(method.getReturnType(), error.getMessage());
    }
    return method.invoke(ownerListener, arguments);
  }

  /** Replace the client's settings, which could set JVM properties, keeping only its database. */
  private static void restrictSession(TOpenSessionReq request) {
    Map configuration = new HashMap();
    configuration.put("set:hiveconf:spark.sql.runSQLOnFiles", "false");
    if (request.isSetConfiguration() && request.getConfiguration().containsKey("use:database")) {
      String database = (String) request.getConfiguration().get("use:database");
      if (!database.matches("\\w+")) ReadOnlyPolicy.reject("the database name " + database);
      configuration.put("use:database", database);
    }
    request.setConfiguration(configuration);
  }

  /** Return a response of `responseClass` with SQLSTATE 42000 and `message`. */
  private static Object buildErrorResponse(Class responseClass, String message) throws Exception {
    TStatus status = new TStatus(TStatusCode.ERROR_STATUS);
    status.setSqlState("42000");
    status.setErrorMessage(message);
    Object response = responseClass.newInstance();
    responseClass.getMethod("setStatus", TStatus.class).invoke(response, status);
    return response;
  }
}
