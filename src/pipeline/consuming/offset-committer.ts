import type { Batch, OffsetRange } from '../../backends/topics/topics.js';
import type { Reader } from '../deployment/positions.js';
import type { Services } from '../services.js';

type Written = Pick<Batch, 'range' | 'commit'>;

/** Joins the ranges that follow one another in a partition. */
function joinRanges(ranges: OffsetRange[]): OffsetRange[] {
  const joined: OffsetRange[] = [];
  for (const range of ranges) {
    const last = joined.findLast(({ partition }) => partition === range.partition);
    if (last?.to === range.from) last.to = range.to;
    else joined.push({ ...range });
  }
  return joined;
}

/** Commits the batches that one sink has written of one topic. It saves the sink's position in the database first. */
export class OffsetCommitter {
  /** Set once a batch has gone uncommitted because the topic's label was out of date. */
  isStale = false;
  private readonly waiting: Written[] = [];
  private committing = Promise.resolve();

  constructor(
    readonly reader: Reader,
    private readonly services: Services,
  ) {}

  /** Takes the place of the batch's own `commit`, and like that never rejects. It does not keep the messages in memory. */
  commitOf({ range, commit }: Batch): () => Promise<void> {
    return () => {
      this.waiting.push({ range, commit });
      return (this.committing = this.committing.then(() => this.commitWaiting()).catch(() => undefined));
    };
  }

  private async commitWaiting(): Promise<void> {
    const { positions, retryBackend } = this.services;
    const batches = this.waiting.splice(0);
    if (batches.length === 0) return;
    const ranges = joinRanges(batches.flatMap(({ range }) => range ?? []));
    for (const range of ranges.length > 0 ? ranges : [undefined])
      this.isStale ||= !(await retryBackend("Saving a sink's position", () => positions.save(this.reader, range)));
    if (!this.isStale) await Promise.all(batches.map(({ commit }) => commit()));
  }
}
