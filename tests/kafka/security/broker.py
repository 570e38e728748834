"""One broker set up like a managed one: TLS, logins and ACLs. Its plain listener is the administrator's."""

from contextlib import contextmanager
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.kafka.security.certificates import Authority
from tests.support.kafka import LIGHT_JVM, Broker, create_topic
from tests.support.programs import free_port

PASSWORD = "correct horse, b4ttery=$taple"
KEY_PASSWORD = "key-secret-52d9"
_MODULES = "org.apache.kafka.common.security"


class SecureBroker(Broker):
    """`addresses` has the listeners `sasl`, `mutual` and `misnamed`, which has another host's certificate."""

    def __init__(self, directory):
        self.authority = Authority(directory, "authority")
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in ("sasl", "mutual", "misnamed")}
        sasl = "listener.name.sasl"
        properties = {
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL,MISNAMED:SSL"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "create.topic.policy.class.name": "ManagedService$TopicPolicy",
            f"{sasl}.oauthbearer.sasl.server.callback.handler.class": "ManagedService$LoginLimit",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._keystore("broker", "127.0.0.1"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.file,
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.misnamed.ssl.keystore.location": self._keystore("elsewhere", "127.0.0.2"),
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            # Sessions end this soon, so that a test sees a changed password or a new token take effect.
            "connections.max.reauth.ms": 5000,
            f"{sasl}.plain.sasl.jaas.config": (
                f'{_MODULES}.plain.PlainLoginModule required user_tailwatch="{PASSWORD}";'
            ),
            f"{sasl}.scram-sha-256.sasl.jaas.config": f"{_MODULES}.scram.ScramLoginModule required;",
            f"{sasl}.scram-sha-512.sasl.jaas.config": f"{_MODULES}.scram.ScramLoginModule required;",
            f"{sasl}.oauthbearer.sasl.jaas.config": (
                f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required "
                'unsecuredLoginStringClaim_sub="broker";'
            ),
        }
        listeners = {name.upper(): address for name, address in self.addresses.items()}
        self._login_limit = directory / "login-limit"
        super().__init__(
            directory,
            jvm=(*LIGHT_JVM, f"-DloginLimit={self._login_limit}"),
            properties=properties,
            listeners=listeners,
            plugins=Path(__file__).with_name("ManagedService.java"),
        )

    @contextmanager
    def limiting_logins(self, refused_in_a_row):
        self._login_limit.write_text(str(refused_in_a_row))
        try:
            yield
        finally:
            self._login_limit.unlink()

    def __enter__(self):
        super().__enter__()
        self.admin = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 2})
        return self

    def _keystore(self, name, address):
        certificate, key = self.authority.issue(name, address)
        keystore = key.with_suffix(".pem")
        keystore.write_bytes(key.read_bytes() + certificate.read_bytes())
        return keystore

    def set_password(self, user, password, mechanism="SCRAM-SHA-512"):
        info = ScramCredentialInfo(ScramMechanism[mechanism.replace("-", "_")], 4096)
        change = UserScramCredentialUpsertion(user, info, password.encode())
        self.admin.alter_user_scram_credentials([change])[user].result(60)

    def create_topic(self, name):
        create_topic(self.bootstrap, name, 2)

    def allow(self, user, grants):
        """`grants` are (resource type, name, pattern type, operation), as Kafka spells them."""
        bindings = [
            AclBinding(
                ResourceType[kind],
                name,
                ResourcePatternType[pattern],
                f"User:{user}",
                "*",
                AclOperation[operation],
                AclPermissionType.ALLOW,
            )
            for kind, name, pattern, operation in grants
        ]
        for created in self.admin.create_acls(bindings).values():
            created.result(60)
