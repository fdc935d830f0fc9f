// Compiled at run time by Spark's Janino. HiveServer2 accepts a password check only as a class.
package org.apache.hive.service.auth;

import java.security.MessageDigest;
import javax.security.sasl.AuthenticationException;

/** Accepts any user name with the owner's password. */
public class OwnerAuthenticator implements PasswdAuthenticationProvider {
  public void Authenticate(String user, String password) throws AuthenticationException {
    byte[] expected = System.getenv("ZOMATO_OWNER_PASSWORD").getBytes();
    if (password == null || !MessageDigest.isEqual(expected, password.getBytes())) {
      throw new AuthenticationException("wrong password");
    }
  }
}
