"""The name of every Redis key, and the policies that `backup` and `forget` apply to it.

Keys that change together share a hash tag: `{pN}` for a partition of the log, `{counters}`,
`{graphs}` or `{site}`. A key name contains the digest of user-supplied text, never the text. The
digest comes last, so that a hot path can append it to the name that `""` produces.

Backups store the method names of `OnBackup.COPY` keys, so those methods must not be renamed.
"""

from dataclasses import dataclass
from hashlib import blake2b

from rensou.store.key_policies import DeclaredKeys, OnBackup, OnForget, declare_key


def compute_digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=12).hexdigest()


@dataclass(frozen=True)
class Keys(DeclaredKeys):
    prefix: str

    def _build_partition_key(self, partition: int, name: str) -> str:
        return f"{self.prefix}:{{p{partition}}}:{name}"

    def _build_site_key(self, name: str) -> str:
        return f"{self.prefix}:{{site}}:{name}"

    # The log on Redis Streams. Its keys share a hash tag, so that one call reads every partition.

    @declare_key(OnBackup.SKIP, OnForget.EXPIRE)
    def get_log_stream_key(self, partition: int) -> str:
        return f"{self.prefix}:{{log}}:{partition}"

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_log_state_key(self) -> str:
        """Hash: the number of partitions, and each one's next and committed offsets."""
        return f"{self.prefix}:{{log}}:state"

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_log_members_key(self, group: str) -> str:
        """Sorted set: a group's readers, scored by lease expiry time."""
        return f"{self.prefix}:{{log}}:members:{group}"

    # Written by the worker `service`, in one atomic call for each batch.

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_checkpoint_key(self, service: str, partition: int) -> str:
        """Hash: the format, next log offset, last erasure offset, latest timestamps and secrets."""
        return self._build_partition_key(partition, f"{service}:checkpoint")

    @declare_key(OnBackup.SKIP, OnForget.EXPIRE)
    def get_change_log_key(self, service: str, partition: int) -> str:
        """Stream: the records that each batch changed."""
        return self._build_partition_key(partition, f"{service}:feed")

    @declare_key(OnBackup.SKIP, OnForget.UPDATE)
    def get_owners_key(self, service: str, partition: int) -> str:
        """Set: the owners that have `records`."""
        return self._build_partition_key(partition, f"{service}:owners")

    @declare_key(OnBackup.CONVERT, OnForget.UPDATE)
    def get_records_key(self, service: str, partition: int, owner: str) -> str:
        """Hash: one owner's records. The owner is a user's digest, `site` or a resource kind."""
        return self._build_partition_key(partition, f"{service}:records:{owner}")

    @declare_key(OnBackup.CONVERT, OnForget.UPDATE)
    def get_tombstones_key(self, service: str, partition: int) -> str:
        """Hash: from the keyed hash of a forgotten user to a `Tombstone`."""
        return self._build_partition_key(partition, f"{service}:forgotten")

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_superseded_key(self, partition: int, request_id: str) -> str:
        """Hash: why events of one request had no effect, by their index. It expires."""
        return self._build_partition_key(partition, f"superseded:{request_id}")

    @declare_key(OnBackup.CONVERT, OnForget.UPDATE)
    def get_dead_letters_key(self, service: str) -> str:
        return self._build_site_key(f"dead:{service}")

    # Written by cluster-stats.

    @declare_key(OnBackup.SKIP, OnForget.DELETE)
    def get_slots_key(self, partition: int, owner: str) -> str:
        """String: the page of each bit of the user's bitmaps, eight bytes per page."""
        return self._build_partition_key(partition, f"slots:{owner}")

    @declare_key(OnBackup.SKIP, OnForget.DELETE)
    def get_saved_bitmap_key(self, partition: int, owner: str) -> str:
        """Bitmap `B`."""
        return self._build_partition_key(partition, f"B:{owner}")

    @declare_key(OnBackup.SKIP, OnForget.UPDATE)
    def get_tagged_bitmap_key(self, partition: int, owner: str, tag: str) -> str:
        """Bitmap `T`. `tag` is the tag's digest."""
        return self._build_partition_key(partition, f"T:{owner}:{tag}")

    @declare_key(OnBackup.SKIP, OnForget.UPDATE)
    def get_counters_key(self, cluster: int) -> str:
        """String: one query cluster's counters, with later deltas appended."""
        return f"{self.prefix}:{{counters}}:{cluster}"

    @declare_key(OnBackup.SKIP, OnForget.UPDATE)
    def get_counters_state_key(self) -> str:
        """Hash: the owner, its change log positions, and the clusters that have counters."""
        return f"{self.prefix}:{{counters}}:state"

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_counters_lease_key(self) -> str:
        return f"{self.prefix}:{{counters}}:lease"

    # Written by the second stage of usermodel.

    @declare_key(OnBackup.SKIP, OnForget.DELETE)
    def get_graphs_key(self, partition: int, owner: str) -> str:
        """Hash: the user's summed word graphs, by their number of words."""
        return self._build_partition_key(partition, f"graphs:{owner}")

    @declare_key(OnBackup.SKIP, OnForget.UPDATE)
    def get_graph_index_key(self) -> str:
        """Hash: a `GraphEntry` for each stored graph."""
        return f"{self.prefix}:{{graphs}}:index"

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_graphs_lease_key(self) -> str:
        return f"{self.prefix}:{{graphs}}:lease"

    # Written by the recommender.

    @declare_key(OnBackup.SKIP, OnForget.EXPIRE)
    def get_requested_graphs_key(self) -> str:
        """Sorted set: the graphs of active users, scored by request time."""
        return f"{self.prefix}:{{graphs}}:requested"

    @declare_key(OnBackup.SKIP, OnForget.EXPIRE)
    def get_requested_clusters_key(self) -> str:
        """Sorted set: the queried clusters, scored by query time."""
        return f"{self.prefix}:{{counters}}:wanted"

    @declare_key(OnBackup.COPY, OnForget.KEEP)
    def blend(self) -> str:
        return self._build_site_key("blend")

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_tuning_lease_key(self) -> str:
        return self._build_site_key("tuning")

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_training_state_key(self) -> str:
        """Hash: the fields of `TrainingState`."""
        return self._build_site_key("training")

    # Written by ingest.

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_restore_state_key(self) -> str:
        """String: the id of the backup that is being restored."""
        return self._build_site_key("restore")

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_settle_round_key(self) -> str:
        return self._build_site_key("settle")

    # Written by every process: the layout once, and its own field of `members`.

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_layout_key(self) -> str:
        """Hash: the format, the kind of log, and its number of partitions."""
        return self._build_site_key("layout")

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_members_key(self) -> str:
        return self._build_site_key("members")

    # Written by the collector.

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_collector_lease_key(self) -> str:
        return self._build_site_key("collector:lease")

    @declare_key(OnBackup.COPY, OnForget.KEEP)
    def feed_polls(self) -> str:
        """Hash: the outcome of each subscription's last poll."""
        return self._build_site_key("collector:polls")

    @declare_key(OnBackup.COPY, OnForget.KEEP)
    def feed_entries(self) -> str:
        """Hash: the fingerprints of the entries in each subscription's last poll."""
        return self._build_site_key("collector:entries")

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_feed_schedule_key(self) -> str:
        """Sorted set: subscriptions, by the time of their next poll."""
        return self._build_site_key("collector:due")

    @declare_key(OnBackup.COPY, OnForget.DELETE)
    def synced(self, partition: int, owner: str) -> str:
        """Hash: the user's bookmarks that came from linkding."""
        return self._build_partition_key(partition, f"synced:{owner}")

    # Written by format 1, and emptied by the migration.

    @declare_key(OnBackup.SKIP, OnForget.EXPIRE)
    def get_format_1_tokens_key(self) -> str:
        return self._build_site_key("tokens")

    @declare_key(OnBackup.SKIP, OnForget.KEEP)
    def get_format_1_feeds_key(self) -> str:
        return self._build_site_key("collector:feeds")
