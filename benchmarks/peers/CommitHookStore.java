import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.internals.AbstractStoreBuilder;
import org.apache.kafka.streams.state.internals.WrappedStateStore;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Time;

/**
 * A changelog-backed store that calls back just before each commit, inside its transaction.
 * A processor can then keep objects on the heap, serialize them once a commit, and stay exactly-once.
 */
final class CommitHookStore extends WrappedStateStore<KeyValueStore<String, byte[]>, String, byte[]> {
    Runnable beforeCommit = () -> {};

    private CommitHookStore(KeyValueStore<String, byte[]> store) {
        super(store);
    }

    static StoreBuilder<StateStore> builder(String name) {
        return new AbstractStoreBuilder<String, byte[], StateStore>(name, null, null, Time.SYSTEM) {
            @Override
            public StateStore build() {
                return new CommitHookStore(Stores.keyValueStoreBuilder(
                        Stores.inMemoryKeyValueStore(name), Serdes.String(), Serdes.ByteArray()).build());
            }
        };
    }

    @Override
    public void flushCache() {
        beforeCommit.run();
    }
}
