// Exports what has changed after a cursor. The cursor is the feed's `added`, which rises in the order of our own commits.
import type { Sql } from '../../backends/database/database.js';
import type { ExportFilter } from '../../config/export-filter.js';
import type { IntelOptions } from '../../config/intel.js';
import { Failure } from '../../core/failure.js';
import { isoTime } from '../../core/time.js';
import { readFeed, type FeedFilter, type FeedObject } from '../feed-reader.js';
import type { Exported } from '../formats/format.js';
import { FORMATS, type FormatName } from '../formats/index.js';
import { isActive } from '../../intel/indicator.js';
import { framed, typeFor } from './export.js';
import { hasType, matcher } from './filter.js';

const PAGE = 2000;

export interface Changes {
  /** The cursor from which the next export goes on, once `text` has been read to its end. */
  cursor: number;
  text: AsyncGenerator<string>;
  /** How many withdrawals `text` has left out so far, because its format cannot say them. */
  unsaid: number;
}

interface FeedState {
  last_added: number;
  pruned_added: number;
  is_private: boolean | null;
}

function refuseUnservable(after: number, filter: ExportFilter, { last_added, pruned_added, is_private }: FeedState): void {
  const refuse = (message: string, remedy: string): never => {
    throw new Failure('usage', message, { remedy });
  };
  const startOver = 'Export everything again with the cursor 0, and replace what you have.';
  if (after > last_added) refuse(`The cursor ${after} is not from this database, or is from after its backup`, startOver);
  if (after > 0 && after < pruned_added)
    refuse(`The cursor ${after} is older than the 30 days of withdrawals that are kept`, startOver);
  if (filter.include_inactive)
    refuse('Changes are kept only of active indicators', 'Leave out the cursor, or the inactive ones.');
  if (filter.include_private && !is_private)
    refuse("Changes are not kept of your Workers' findings", 'Set intel.publish_private, or leave out the cursor.');
  if (is_private && !filter.include_private)
    refuse(
      "With intel.publish_private, the changes hold your Workers' findings",
      'Ask for private findings too, or leave out the cursor.',
    );
}

async function* pagesOf(sql: Sql, collections: string[], filter: FeedFilter): AsyncGenerator<FeedObject[]> {
  for (const collection of collections) {
    for (let after: number | undefined = filter.after; after !== undefined;) {
      const objects: FeedObject[] = await readFeed(sql, collection, { ...filter, after }, PAGE);
      yield objects;
      after = objects[PAGE - 1]?.added;
    }
  }
}

/**
 * Gives the indicators that are new or changed, and the withdrawals. A withdrawal is filtered only by its type. The cursor 0
 * gives everything that is active. `withPrivate` says whether the reader may see what only our Workers have found.
 */
export async function exportChanges(
  sql: Sql,
  name: FormatName,
  after: number,
  given: ExportFilter,
  { tlp }: IntelOptions,
  withPrivate: boolean,
): Promise<Changes> {
  const type = typeFor(name, given.type);
  const [state] = (await sql.query<FeedState>(
    `SELECT last_added, pruned_added, (settings::json ->> 'publish_private')::boolean AS is_private FROM threatweir.feed_state`,
  )) as [FeedState];
  refuseUnservable(after, given, state);
  const now = Date.now() / 1000;
  const isWanted = matcher({ ...given, type }, now);
  const writer = FORMATS[name].open({ tlp, now: isoTime(now), type, hasWithdrawals: true });

  async function render(objects: FeedObject[]): Promise<string> {
    const indicators = objects.flatMap(({ data, modified }) =>
      data.type === 'indicator' ? { ...data.facts, updated_at: modified.toISOString() } : [],
    );
    await writer.prepare?.(sql, indicators);
    return indicators.map(renderOne).join('');
  }
  function renderOne(indicator: Exported): string {
    if (isWanted(indicator)) return writer.write(indicator);
    if (after === 0 || isActive(indicator, now * 1000) || !hasType(indicator, type)) return '';
    if (!writer.withdraw) changes.unsaid++;
    return writer.withdraw?.(indicator) ?? '';
  }
  const pages = pagesOf(sql, type ? [type === 'url' ? 'url' : 'file'] : ['file', 'url'], {
    after,
    upTo: state.last_added,
    withPrivate,
  });
  const changes = { cursor: state.last_added, unsaid: 0, text: framed(writer, pages, render) };
  return changes;
}
