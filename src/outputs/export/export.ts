import type { Sql } from '../../backends/database/database.js';
import type { ExportType, ExportFilter } from '../../config/export-filter.js';
import type { IntelOptions } from '../../config/intel.js';
import { Failure } from '../../core/failure.js';
import { isoTime } from '../../core/time.js';
import { readIndicators } from '../../intel/find.js';
import type { ExportFormat, Writer } from '../formats/format.js';
import { FORMATS, type FormatName } from '../formats/index.js';
import { candidates } from './candidates.js';
import { matcher } from './filter.js';

/** The type that an export in this format holds. Throws if the format does not support the one that was asked for. */
export function typeFor(name: FormatName, asked?: ExportType): ExportType | undefined {
  const { types }: ExportFormat = FORMATS[name];
  const type = asked ?? types?.[0];
  if (type && types && !types.includes(type))
    throw new Failure('usage', `${name} has no list of the type ${type}`, { remedy: `Choose from ${types.join(', ')}.` });
  return type;
}

/** The header is held back until the database has answered, so that an outage gives an error and not an empty list. */
export async function* framed<Page>(
  writer: Pick<Writer, 'head' | 'tail'>,
  pages: AsyncIterable<Page>,
  render: (page: Page) => Promise<string> | string,
): AsyncGenerator<string> {
  let head = writer.head ?? '';
  for await (const page of pages) {
    yield head + (await render(page));
    head = '';
  }
  yield head + (writer.tail?.() ?? '');
}

/** Streams the text of an export. Throws at once if the format does not support the requested type. */
export function exportIndicators(
  sql: Sql,
  name: FormatName,
  given: ExportFilter,
  { active_for, tlp }: IntelOptions,
): AsyncGenerator<string> {
  const filter = { ...given, type: typeFor(name, given.type) };
  const now = Date.now() / 1000;
  const isWanted = matcher(filter, now);
  const writer = FORMATS[name].open({ tlp, now: isoTime(now), type: filter.type });
  return framed(writer, candidates(sql, filter, now, active_for), async (subjects) => {
    const indicators = await readIndicators(sql, subjects, { active_for, private: !!filter.include_private });
    const wanted = [...indicators.values()].filter(isWanted);
    await writer.prepare?.(sql, wanted);
    return wanted.map((indicator) => writer.write(indicator)).join('');
  });
}
