// Ties the topics to the database. Each topic carries a label with the deployment's id, and each sink saves how far it has read
// a topic of that label before it commits. A new label, or a jump in the offsets, means that messages may have been missed.
import type { Backends } from '../../backends/index.js';
import type { Commit, OffsetRange } from '../../backends/topics/topics.js';
import type { Catalog } from '../../config/catalog.js';
import type { Config } from '../../config/index.js';
import { digest } from '../../records/kind.js';
import { SINK_NAMES } from '../../sinks/index.js';
import type { Deployment } from './deployment.js';
import { foreignTopic } from './refusals.js';
import { requestReplay } from './replays.js';

/** One sink's reading of one kind's topic. */
export interface Reader {
  sink: string;
  kind: string;
  label: string;
}

interface Position extends Reader {
  offsets: Record<number, number>;
  /** The Unix second at which the sink last wrote a batch of each partition. */
  written_at: Record<number, number>;
}

/** What the topics say of a reader. `label` is '' if the topic has none, or does not exist. */
interface Observation extends Reader {
  topic: string;
  exists: boolean;
  /** The label in the database, if the reader is known there. */
  storedLabel?: string;
  offsets: Record<number, number>;
  /** The commits that are ahead of the stored position. */
  jumps: OffsetRange[];
}

/** Kafka expires a label after a week, by default, unless it is written again. */
const REFRESH_MS = 3_600_000;

export const ownerOf = (label: string): string => label.split(' ')[0] ?? '';

const isReplaced = ({ label, storedLabel = label }: Observation): boolean => label !== storedLabel;
const replacedReason = (topic: string): string => `The topic ${topic} is not the one that the sinks were reading`;
const skippedReason = ({ sink, kind }: Reader): string => `The ${sink} sink was moved past ${kind} that it had not read`;

export class Positions {
  /** The label of each kind's topic, as of the last `reconcile`. */
  labels = new Map<string, string>();
  private refreshedAtMs = -Infinity;
  private readonly topicNames: string[];
  private readonly labelGroup: string;

  constructor(private readonly context: { config: Config; catalog: Catalog; backends: Backends; deployment: Deployment }) {
    this.topicNames = context.catalog.kinds.map(context.backends.qualify);
    this.labelGroup = context.backends.qualify({ name: 'deployment' });
  }

  /** The label of each of the deployment's topics that exists. */
  readLabels(): Promise<Map<string, string>> {
    return this.context.backends.topics.readLabels(this.labelGroup, this.topicNames);
  }

  /** The commits of each sink, in the order of `SINK_NAMES`. */
  readCommits(): Promise<Commit[][]> {
    const { topics, qualify } = this.context.backends;
    return Promise.all(SINK_NAMES.map((name) => topics.commits(qualify({ name }), this.topicNames)));
  }

  /** Takes the topics from whichever deployment had them. The next `reconcile` labels them anew. */
  async clearLabels(): Promise<void> {
    const cleared = [...(await this.readLabels()).keys()].map((topic) => [topic, ''] as const);
    if (cleared.length > 0) await this.context.backends.topics.writeLabels(this.labelGroup, new Map(cleared));
  }

  async stored(): Promise<Position[]> {
    const { backends, deployment } = this.context;
    return backends.database.query('SELECT * FROM threatweir.sink_positions WHERE scope = $1', [await deployment.scope()]);
  }

  /** Describes each way in which the topics differ from the database. Rejects if they are another deployment's. */
  async findDisagreements(id: string): Promise<string[]> {
    const reasons = (await this.observe(id)).flatMap((seen) => {
      if (!seen.exists) return `The topic ${seen.topic} does not exist`;
      return isReplaced(seen) ? replacedReason(seen.topic) : seen.jumps.map(() => skippedReason(seen));
    });
    return [...new Set(reasons)];
  }

  /** Creates and labels the topics that need it, and requests a replay if messages may have been missed. */
  async reconcile(id: string): Promise<void> {
    const { topics, qualify } = this.context.backends;
    let observations = await this.observe(id);
    const isDue = performance.now() - this.refreshedAtMs > REFRESH_MS;
    if (isDue || observations.some(({ label }) => !label)) {
      const groups = SINK_NAMES.map((name) => qualify({ name }));
      await topics.ensure(this.topicNames, groups);
      observations = observations.map((seen) => ({ ...seen, label: seen.label || this.nextLabel(id, seen) }));
      await topics.writeLabels(this.labelGroup, new Map(observations.map(({ topic, label }) => [topic, label])));
      this.refreshedAtMs = performance.now();
    }
    await this.startOver(observations.filter(({ label, storedLabel }) => label !== storedLabel));
    for (const seen of observations) if (!isReplaced(seen)) for (const jump of seen.jumps) await this.save(seen, jump);
    this.labels = new Map(observations.map(({ kind, label }) => [kind, label]));
  }

  /**
   * Records that a sink has stored a batch, and requests a replay if messages before it were skipped. Resolves to false if the
   * reader's label is out of date; then the batch must not be committed.
   */
  async save(reader: Reader, range?: OffsetRange): Promise<boolean> {
    const { backends, deployment } = this.context;
    const { partition, from, to } = range ?? { partition: 0, from: 0, to: 0 };
    const matches = '(scope, sink, kind, label) = ($1, $2, $3, $4)';
    const saved = await backends.database.query(
      `WITH before AS (
         SELECT coalesce((offsets ->> $5::text)::bigint, 0) AS next FROM threatweir.sink_positions WHERE ${matches} FOR UPDATE
       ), skipped AS (
         INSERT INTO threatweir.replays (scope, reason, restore_cursors) SELECT $1, $8, false FROM before WHERE next < $6
       )
       UPDATE threatweir.sink_positions SET offsets = offsets || jsonb_build_object($5::text, greatest(next, $7)),
         written_at = written_at || jsonb_build_object($5::text, floor(extract(epoch FROM now())))
       FROM before WHERE ${matches} RETURNING 1`,
      [await deployment.scope(), reader.sink, reader.kind, reader.label, String(partition), from, to, skippedReason(reader)],
    );
    return saved.length > 0;
  }

  private async observe(id: string): Promise<Observation[]> {
    const { backends, catalog } = this.context;
    // A label is written before it is stored, and an offset is stored before it is committed. Reading them in the opposite
    // order keeps another process's work from looking like a disagreement.
    const earlier = await this.stored();
    const labels = await this.readLabels();
    for (const [topic, label] of labels) if (label && ownerOf(label) !== id) throw foreignTopic(topic, ownerOf(label), id);
    const commits = await this.readCommits();
    const later = await this.stored();

    return SINK_NAMES.flatMap((sink, index) =>
      catalog.kinds.map(({ name: kind }) => {
        const topic = backends.qualify({ name: kind });
        const find = (rows: Position[]): Position | undefined => rows.find((row) => row.sink === sink && row.kind === kind);
        const own = commits[index]?.filter((commit) => commit.topic === topic) ?? [];
        const position = find(earlier) && find(later);
        const ahead = own.filter(({ partition, committed }) => position && committed > (position.offsets[partition] ?? 0));
        return {
          sink,
          kind,
          topic,
          exists: labels.has(topic),
          label: labels.get(topic) ?? '',
          storedLabel: find(earlier)?.label,
          offsets: Object.fromEntries(own.map(({ partition, committed }) => [partition, committed])),
          jumps: ahead.map(({ partition, committed }) => ({ partition, from: committed, to: committed })),
        };
      }),
    );
  }

  /** Replicas that find the same topic without a label work out the same one. */
  private nextLabel(id: string, { topic, storedLabel }: Observation): string {
    return `${id} ${digest(JSON.stringify([topic, !!this.context.config.kafka, storedLabel]))}`;
  }

  /** Stores these readers at their groups' commits. */
  private async startOver(observations: Observation[]): Promise<void> {
    if (observations.length === 0) return;
    const { backends, deployment } = this.context;
    const scope = await deployment.scope();
    const given = `json_to_recordset($2::text::json) AS given (sink text, kind text, topic text, label text, "storedLabel" text, offsets jsonb)`;
    const parameters = [scope, JSON.stringify(observations)];
    await backends.database.transaction(async (sql) => {
      const [replaced] = await sql.query<{ topic: string }>(
        `UPDATE threatweir.sink_positions AS stored SET label = given.label, offsets = given.offsets FROM ${given}
         WHERE (scope, stored.sink, stored.kind, stored.label) = ($1, given.sink, given.kind, "storedLabel") RETURNING topic`,
        parameters,
      );
      if (replaced) await requestReplay(sql, scope, replacedReason(replaced.topic));
      await sql.query(
        `INSERT INTO threatweir.sink_positions SELECT $1, sink, kind, label, offsets FROM ${given} ON CONFLICT DO NOTHING`,
        parameters,
      );
    });
  }
}
