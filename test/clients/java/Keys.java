import java.nio.charset.StandardCharsets;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.NoSuchAlgorithmException;
import java.util.Base64;
import java.util.Map;
import org.apache.pulsar.client.api.CryptoKeyReader;
import org.apache.pulsar.client.api.EncryptionKeyInfo;
import org.bouncycastle.asn1.pkcs.PrivateKeyInfo;

/** One RSA key pair, which lasts as long as the JVM. */
final class Keys implements CryptoKeyReader {
    private static final KeyPair PAIR = generate();

    private static KeyPair generate() {
        try {
            var generator = KeyPairGenerator.getInstance("RSA");
            generator.initialize(2048);
            return generator.generateKeyPair();
        } catch (NoSuchAlgorithmException e) {
            throw new IllegalStateException(e);
        }
    }

    @Override
    public EncryptionKeyInfo getPublicKey(String name, Map<String, String> metadata) {
        return pem("PUBLIC KEY", PAIR.getPublic().getEncoded());
    }

    @Override
    public EncryptionKeyInfo getPrivateKey(String name, Map<String, String> metadata) {
        // Pulsar reads PKCS #1, which Java's PKCS #8 encoding wraps.
        byte[] pkcs1 = PrivateKeyInfo.getInstance(PAIR.getPrivate().getEncoded()).getPrivateKey().getOctets();
        return pem("RSA PRIVATE KEY", pkcs1);
    }

    private static EncryptionKeyInfo pem(String label, byte[] key) {
        String base64 = Base64.getMimeEncoder().encodeToString(key);
        String pem = "-----BEGIN %s-----\n%s\n-----END %s-----\n".formatted(label, base64, label);
        return new EncryptionKeyInfo(pem.getBytes(StandardCharsets.US_ASCII), Map.of());
    }
}
