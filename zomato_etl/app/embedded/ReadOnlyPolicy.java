// Compiled at run time by Spark's Janino, which has no lambdas and does not infer generic types.
package org.apache.hive.service.cli.thrift;

import org.apache.spark.sql.catalyst.analysis.*;
import org.apache.spark.sql.catalyst.expressions.ExpressionInfo;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.classic.SparkSession;

/**
 * Decides from Spark's own parse tree whether a statement only reads tables. Plan nodes and
 * functions are allowed by list, so that whatever a newer Spark adds is rejected.
 */
public class ReadOnlyPolicy {
  private static final String QUERY_NODES =
      "Project|Filter|Aggregate|Sort|Distinct|Join|LateralJoin|Union|Intersect|Except|Generate"
          + "|GlobalLimit|LocalLimit|Offset|Sample|Pivot|Unpivot|SubqueryAlias|OneRowRelation"
          + "|LocalRelation|WithWindowDefinition|RepartitionByExpression|PipeOperator"
          + "|Unresolved(Relation|With|Having|Qualify|Hint|InlineTable|SubqueryColumnAliases"
          + "|TableValuedFunction|TVFAliases)";
  private static final String METADATA_NODES =
      "Show(Tables|TablesExtended|Views|Columns|Partitions|TableProperties|CreateTable|Functions)"
          + "|Show(Namespaces|Catalogs|CurrentNamespace)Command|SetCatalogAndNamespace"
          + "|SetNamespaceCommand|Describe(Relation|Column|Namespace|QueryCommand)|ExplainCommand"
          + "|CurrentNamespace\\$|Unresolved(Namespace|Table|TableOrView|View)";
  // Not listed: misc (reflect, java_method) and the parsers of csv, json, xml, avro and protobuf,
  // whose options and schemas can name files or hold expressions.
  private static final String FUNCTION_GROUPS =
      "(agg|array|bitwise|collection|conditional|conversion|datetime|generator|hash|lambda|map"
          + "|math|predicate|string|struct|url|window)_funcs";
  private static final String OTHER_FUNCTIONS =
      "current_(catalog|database|schema|user)|session_user|user|version|typeof|uuid|range"
          + "|get_json_object|json_tuple|json_array_length|json_object_keys|to_json";

  /** Throw unless `statement` is a query, or a command that shows metadata. */
  public static void checkStatement(SparkSession session, String statement) throws Exception {
    // The parser would substitute environment variables and JVM properties.
    if (statement.contains("${")) reject("${...}");
    SparkSession.setActiveSession(session);
    checkNode(session.sessionState().sqlParser().parsePlan(statement));
  }

  /** Throw the error that tells the client that `feature` is not allowed. */
  public static void reject(String feature) {
    throw new SecurityException(
        "this connection is read-only and does not allow " + feature + "; use `zomato sql`");
  }

  /** Check `node` and everything under it, including subqueries and common table expressions. */
  private static void checkNode(Object node) {
    if (node instanceof LogicalPlan) {
      String name = node.getClass().getSimpleName();
      if (!name.matches(QUERY_NODES + "|" + METADATA_NODES)) reject(name);
    }
    if (node instanceof ExpressionWithUnresolvedIdentifier) reject("a computed identifier");
    if (node instanceof UnresolvedRelation && !((UnresolvedRelation) node).options().isEmpty()) {
      reject("table options");
    }
    if (node instanceof UnresolvedFunction) {
      checkFunction(((UnresolvedFunction) node).nameParts().mkString("."));
    } else if (node instanceof UnresolvedTableValuedFunction) {
      checkFunction(((UnresolvedTableValuedFunction) node).name().mkString("."));
    } else if (node instanceof UnresolvedGenerator) {
      checkFunction(((UnresolvedGenerator) node).name().unquotedString());
    }

    scala.collection.Iterator children;
    if (node instanceof scala.collection.IterableOnce) {
      children = ((scala.collection.IterableOnce) node).iterator();
    } else if (node instanceof scala.Product) {
      children = ((scala.Product) node).productIterator();
    } else {
      return;
    }
    while (children.hasNext()) checkNode(children.next());
  }

  /** Throw unless `name` is a built-in function that computes on its arguments alone. */
  private static void checkFunction(String name) {
    String key = name.toLowerCase(java.util.Locale.ROOT);
    if (key.matches(OTHER_FUNCTIONS)) return;
    scala.Option entry = FunctionRegistry.expressions().get(key);
    if (entry.isEmpty()) reject("the function " + name);
    ExpressionInfo info = (ExpressionInfo) ((scala.Tuple2) entry.get())._1();
    if (!info.getGroup().matches(FUNCTION_GROUPS)) reject("the function " + name);
  }
}
