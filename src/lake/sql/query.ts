// Runs a user's SQL on the lake. DuckDB has no extension for S3, so the files of the kinds that it names are fetched first.
import { mkdir, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import type { DuckDBConnection, DuckDBType, DuckDBValue } from '@duckdb/node-api';
import type { Table } from '../../backends/database/database.js';
import { MAX_QUERY_ROWS } from '../../backends/database/read-only.js';
import { sqlText, withWorkspace, type Workspace } from '../../backends/duckdb.js';
import type { StoredObject } from '../../backends/objects/objects.js';
import { mapConcurrently, sum } from '../../core/collections.js';
import { describe, Failure } from '../../core/failure.js';
import { exactInteger, parseJson } from '../../core/json.js';
import { networksAround, readAddress } from '../../core/address.js';
import { domainsAround } from '../../core/domain.js';
import { canonicalise, canonicalText } from '../../core/url-key.js';
import type { Kind } from '../../records/kind.js';
import { currentFiles, whileFilesLast, type Lake } from '../../sinks/lake/current-files.js';
import { OBJECTS_AT_ONCE } from '../../sinks/lake/iceberg/table.js';
import { dayOf, nameOf } from '../../sinks/lake/layout.js';
import { GoneLakeFile } from '../../sinks/lake/parquet.js';
import { filesSource, lakeViews } from '../../views/ddl.js';
import { DUCKDB } from '../../views/dialects.js';
import { withDependencies } from '../../views/index.js';
import { lakeIndicators } from '../../views/indicators.js';

export interface LakeQuery {
  statement: string;
  /** The first and the last date whose files are read. */
  from?: string;
  to?: string;
  seconds: number;
  /** As `intel.active_for`. */
  activeFor: number;
}

const SETTINGS = { memory_limit: '2GB', threads: '2' };

const READ_ONLY =
  'lake query is read-only: it takes one SELECT or EXPLAIN in the SQL of DuckDB, on the tables and views of the lake.';

const gigabytes = (bytes: number): string => `${(bytes / 1e9).toFixed(1)} GB`;

/** Resolves to the paths of each kind's files. */
async function fetchFiles(
  lake: Lake,
  kinds: Kind[],
  query: LakeQuery,
  folder: string,
  signal: AbortSignal,
): Promise<Map<Kind, string[]>> {
  const { from = '0', to = ':' } = query;
  const wanted = new Map<Kind, StoredObject[]>();
  for (const kind of kinds) {
    const { indexed, others } = await currentFiles(lake, kind);
    const files = [...indexed.flatMap(({ days }) => [...days.values()].flat()), ...others];
    wanted.set(
      kind,
      files.filter(({ key }) => dayOf(key) >= from && dayOf(key) <= to),
    );
  }
  const [needed, { bavail, bsize }] = [sum([...wanted.values()].flat().map(({ bytes }) => bytes)), await statfs(folder)];
  if (needed > bavail * bsize) {
    const problem = `The query reads ${gigabytes(needed)} of files, and TMPDIR has room for ${gigabytes(bavail * bsize)}`;
    throw new Failure('too_large', problem, {
      remedy: 'Choose fewer dates with --from and --to, set TMPDIR, or use one of the engines of `threatweir lake ddl`.',
    });
  }
  const paths = new Map<Kind, string[]>();
  for (const [kind, files] of wanted) {
    const own = await mapConcurrently(files, OBJECTS_AT_ONCE, async ({ key }) => {
      signal.throwIfAborted();
      const dateFolder = join(folder, 'files', kind.name, `dt=${dayOf(key)}`);
      await mkdir(dateFolder, { recursive: true });
      if (!(await lake.backends.objects.getFile(key, join(dateFolder, nameOf(key))))) throw new GoneLakeFile(key);
      return join(dateFolder, nameOf(key));
    });
    paths.set(kind, own);
  }
  return paths;
}

/** The functions that the view `indicators` needs. DuckDB may call one on a value of any type. */
const TEXT_FUNCTIONS: Record<string, (text: string) => string> = {
  canonical_url: (url) => canonicalText(canonicalise(url)),
  around_domain: (domain) => domainsAround(domain).join(' '),
  around_ip: (value) => (readAddress(value) ? networksAround(value).join(' ') : value),
};

/** Every table exists, so that they can be listed. One whose files were not fetched fails if it is read. */
async function defineViews(
  { connection, folder }: Workspace,
  kinds: Kind[],
  paths: Map<Kind, string[]>,
  indicators: string,
): Promise<void> {
  function sourceOf(kind: Kind): string {
    const unnamed = `(SELECT error('Name the table ${kind.table} in the text of the query, so that its files are fetched') IS NULL)`;
    return paths.has(kind)
      ? filesSource(kind, paths.get(kind) ?? [])
      : `(SELECT 1) LEFT JOIN ${filesSource(kind, [])} ON true WHERE ${unnamed}`;
  }
  const { DuckDBScalarFunction, VARCHAR } = await import('@duckdb/node-api');
  for (const [name, convert] of Object.entries(TEXT_FUNCTIONS))
    connection.registerScalarFunction(
      DuckDBScalarFunction.create({
        ...{ name, parameterTypes: [VARCHAR], returnType: VARCHAR },
        mainFunction(_, input, output) {
          (input.getColumnValues(0) as (string | null)[]).forEach((text, row) => output.setItem(row, text && convert(text)));
          output.flush();
        },
      }),
    );
  await connection.run(`CREATE SCHEMA threatweir; USE threatweir; ${lakeViews(DUCKDB, kinds, sourceOf).join(';')};
    CREATE VIEW indicators AS ${indicators};
    SET allowed_directories = [${sqlText(join(folder, 'files'))}]; SET enable_external_access = false; SET lock_configuration = true`);
}

async function readResult(connection: DuckDBConnection, statement: string): Promise<Table> {
  const { DuckDBTypeId, JsonDuckDBValueConverter, StatementType } = await import('@duckdb/node-api');
  const statements = await connection.extractStatements(statement);
  const prepared = statements.count === 1 ? await statements.prepare(0) : undefined;
  if (!prepared || ![StatementType.SELECT, StatementType.EXPLAIN].includes(prepared.statementType))
    throw new Failure('refused', 'That is not one statement that only reads', { remedy: READ_ONLY });
  const reader = await prepared.streamAndReadUntil(MAX_QUERY_ROWS + 1);
  if (reader.currentRowCount > MAX_QUERY_ROWS)
    throw new Failure('too_large', `The query returns more than ${MAX_QUERY_ROWS} rows`, { remedy: 'Add a LIMIT.' });

  /** Gives a value the form that it has in a result from Postgres. */
  function convert(value: DuckDBValue, type: DuckDBType): unknown {
    if (typeof value === 'bigint') return exactInteger(String(value));
    if (value && type.typeId === DuckDBTypeId.TIMESTAMP_TZ) return new Date(Number((value as { micros: bigint }).micros / 1000n));
    return JsonDuckDBValueConverter(value, type, convert as typeof JsonDuckDBValueConverter);
  }
  const isJson = reader.columnTypes().map(({ alias }) => alias === 'JSON');
  const parsed = (value: unknown, column: number): unknown => (isJson[column] && value ? parseJson(value as string) : value);
  return { columns: reader.columnNames(), rows: reader.convertRows(convert).map((row) => row.map(parsed)) };
}

export async function queryLake(lake: Lake, kinds: Kind[], query: LakeQuery): Promise<Table> {
  const indicators = lakeIndicators(kinds, query.activeFor);
  const wordsOf = (text: string): string[] => text.toLowerCase().match(/\w+/g) ?? [];
  const words = wordsOf(query.statement);
  const read = words.includes('indicators') ? wordsOf(indicators.match(/(?<=FROM )\w+/g)?.join() ?? '') : [];
  const named = withDependencies([...words, ...read], DUCKDB);
  const needed = kinds.filter(({ table }) => named.has(table));
  const signal = AbortSignal.timeout(Math.round(query.seconds * 1000));
  try {
    return await withWorkspace(SETTINGS, signal, async (workspace) => {
      const paths = await whileFilesLast(() => fetchFiles(lake, needed, query, workspace.folder, signal));
      try {
        await defineViews(workspace, kinds, paths, indicators);
        signal.throwIfAborted();
        return await readResult(workspace.connection, query.statement);
      } catch (cause) {
        if (cause instanceof Failure) throw cause;
        const isDamage = /parquet/i.test(describe(cause)) && describe(cause).includes(workspace.folder);
        throw new Failure('refused', describe(cause).split('\n\nLINE')[0] ?? '', {
          remedy: isDamage ? 'A file of the lake may be damaged. Run `threatweir audit --repair`.' : READ_ONLY,
          cause,
        });
      }
    });
  } catch (cause) {
    if (!signal.aborted) throw cause;
    throw new Failure('refused', `The query reached its time limit of ${query.seconds} s`, {
      remedy: 'Narrow it, or allow more with --timeout.',
    });
  }
}
