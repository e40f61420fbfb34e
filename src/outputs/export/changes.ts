// Exports what has changed after a cursor, which is one of the store's numbers.
import type { Database } from '../../backends/database/database.js';
import { Failure } from '../../core/failure.js';
import { isoTime } from '../../core/time.js';
import { endedAt, isActive, uuidOf, type Indicator } from '../../intel/indicator.js';
import type { StoreState } from '../../intel/store/writer.js';
import { SUBJECT_TYPES } from '../../records/sighting.js';
import { textOf } from '../formats/format.js';
import { FORMAT_NAMES, FORMATS, type FormatName } from '../formats/index.js';
import { readVersions, versionsAfter, type Version } from '../versions.js';
import { framed, requestFor } from './export.js';
import { asSeenBy, earlierMatcher, hasType, matcher, subjectTypeOf, type ExportRequest } from './filter.js';

const canWithdraw = (name: FormatName): boolean => !!FORMATS[name].open({ tlp: 'RED', now: '' }).withdraw;

function refuseUnservable(name: FormatName, after: number, filter: ExportRequest, state: StoreState): void {
  const refuse = (message: string, remedy: string): never => {
    throw new Failure('usage', message, { remedy });
  };
  const startOver = 'Export everything again with the cursor 0, and replace what you have.';
  if (!canWithdraw(name))
    refuse(
      `${name} cannot say that an indicator is withdrawn, so it takes no cursor`,
      `Leave out the cursor and replace the whole list each time, or choose from ${FORMAT_NAMES.filter(canWithdraw).join(', ')}.`,
    );
  if (after > state.last_seq) refuse(`The cursor ${after} is not from this database, or is from after its backup`, startOver);
  if (after > 0 && after < state.oldest_cursor)
    refuse(`The cursor ${after} is older than the withdrawals that are kept`, startOver);
  if (filter.limit) refuse('A limit would lose changes', 'Leave out the cursor, or the limit.');
  if (filter.include_inactive)
    refuse('Changes are kept only of active indicators', 'Leave out the cursor, or the inactive ones.');
  if (filter.include_private && !state.publish_private)
    refuse('Changes are not kept of private indicators', 'Set intel.publish_private, or leave out the cursor.');
  const askForPrivate = 'Ask for those too, or leave out the cursor.';
  if (state.publish_private && !filter.include_private)
    refuse('With intel.publish_private, the changes hold private indicators', askForPrivate);
}

/**
 * Streams the indicators that are new or changed up to the state's `last_seq`, and the withdrawals. The cursor 0 gives everything
 * that is active. `withPrivate` says whether the reader may see what only a private source has reported.
 */
export function exportChanges(
  sql: Database,
  state: StoreState,
  name: FormatName,
  after: number,
  given: ExportRequest,
  withPrivate: boolean,
): AsyncGenerator<string> {
  const { type } = requestFor(name, given);
  refuseUnservable(name, after, given, state);
  const nowMs = Date.now();
  const isWanted = matcher({ ...given, type }, nowMs / 1000);
  const wasWanted = earlierMatcher(given);
  const wantedAmong = async (values: string[]): Promise<Indicator[]> =>
    (await readVersions(sql, withPrivate, 'id = ANY ($1::uuid[])', [values.map(uuidOf)])).filter(isWanted);
  const writer = FORMATS[name].open({ tlp: state.tlp, now: isoTime(nowMs / 1000), type, wantedAmong, hasWithdrawals: true });

  /** An indicator that is still active is withdrawn only if an earlier version may have matched the filter. */
  const isWithdrawn = (version: Version): boolean =>
    after > 0 && hasType(version.subject, type) && (!isActive(version, nowMs) || wasWanted(version.earlierNames));

  async function* pages(): AsyncGenerator<Version[]> {
    for (const one of type ? [subjectTypeOf(type)] : SUBJECT_TYPES)
      yield* versionsAfter(sql, { type: one, after, upTo: state.last_seq, withPrivate });
  }
  return framed(writer, pages(), async (page) => {
    const versions = page.map((version) => asSeenBy(given, version));
    const wanted = versions.filter(isWanted);
    const withdrawn = versions.flatMap((version) =>
      !isWanted(version) && isWithdrawn(version) ? endedAt(version, Math.min(nowMs, Date.parse(version.updated_at))) : [],
    );
    await writer.prepare?.(sql, wanted, withdrawn);
    return [...withdrawn.map((one) => writer.withdraw?.(one, []) ?? ''), ...wanted.map((one) => writer.write(one, []))]
      .map(textOf)
      .join('');
  });
}
