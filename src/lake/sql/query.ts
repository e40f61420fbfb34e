// Runs a user's SQL on the lake. DuckDB has no extension for S3, so the files that the SQL needs are fetched first.
import { mkdir, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import type { DuckDBConnection, DuckDBPreparedStatement, DuckDBType, DuckDBValue } from '@duckdb/node-api';
import type { Table } from '../../backends/database/database.js';
import { MAX_QUERY_ROWS } from '../../backends/database/read-only.js';
import { sqlText, withWorkspace, type Workspace } from '../../backends/duckdb.js';
import type { StoredObject } from '../../backends/objects/objects.js';
import { groupBy, mapConcurrently, sum } from '../../core/collections.js';
import { describe, Failure } from '../../core/failure.js';
import { exactInteger, parseJson } from '../../core/json.js';
import { networksAround, readAddress } from '../../core/address.js';
import { domainsAround } from '../../core/domain.js';
import { canonicalise, canonicalText } from '../../core/url-key.js';
import type { Kind } from '../../records/kind.js';
import { lakeFiles, whileFilesLast, type Lake } from '../../sinks/lake/current-files.js';
import { OBJECTS_AT_ONCE } from '../../sinks/lake/iceberg/table.js';
import { dayOfFile, nameOf } from '../../sinks/lake/layout.js';
import { GoneLakeFile } from '../../sinks/lake/parquet.js';
import { filesSource, lakeViews, tableView } from '../../views/ddl.js';
import { DUCKDB } from '../../views/dialects.js';
import { lakeIndicators } from '../../views/indicators.js';
import { emptySource, Planner } from './planner.js';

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
  wanted: Map<Kind, StoredObject[]>,
  folder: string,
  signal: AbortSignal,
): Promise<Map<Kind, string[]>> {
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
      const dateFolder = join(folder, 'files', kind.name, `dt=${dayOfFile(key)}`);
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

/** Defines the tables, as yet without rows, and the views. After this DuckDB can reach no file outside the workspace. */
async function defineViews({ connection, folder }: Workspace, kinds: Kind[], activeFor: number): Promise<void> {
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
  await connection.run(`CREATE SCHEMA threatweir; USE threatweir; ${lakeViews(DUCKDB, kinds, emptySource).join(';')};
    CREATE VIEW indicators AS ${lakeIndicators(kinds, activeFor)};
    SET allowed_directories = [${sqlText(join(folder, 'files'))}]; SET enable_external_access = false`);
}

/** Rejects unless the text is one SELECT or EXPLAIN. */
async function prepare(connection: DuckDBConnection, text: string): Promise<DuckDBPreparedStatement> {
  const { StatementType } = await import('@duckdb/node-api');
  const statements = await connection.extractStatements(text);
  const prepared = statements.count === 1 ? await statements.prepare(0) : undefined;
  if (prepared && [StatementType.SELECT, StatementType.EXPLAIN].includes(prepared.statementType)) return prepared;
  throw new Failure('refused', 'That is not one statement that only reads', { remedy: READ_ONLY });
}

const COMMENTS = /^(?:\s|--.*\n|\/\*[^*/]*\*\/)+/;
const EXPLAIN = /^explain\b\s*(?:analy[sz]e\b|\(\s*(?:format|analy[sz]e)\b[\w\s,']*\))?/i;

/** The SELECT that the statement is or explains. Resolves to nothing for an EXPLAIN whose SELECT could not be told apart. */
async function selectOf(connection: DuckDBConnection, statement: string): Promise<string | undefined> {
  const { StatementType } = await import('@duckdb/node-api');
  const select = statement.replace(COMMENTS, '').replace(EXPLAIN, '');
  if ((await prepare(connection, select)).statementType !== StatementType.SELECT) return undefined;
  // A PRAGMA that describes the tables passes for a SELECT. It has no plan, and reads no rows.
  return /^pragma\b/i.test(select) ? 'SELECT 1' : select;
}

async function readResult(connection: DuckDBConnection, statement: string): Promise<Table> {
  const { DuckDBTypeId, JsonDuckDBValueConverter } = await import('@duckdb/node-api');
  const reader = await (await prepare(connection, statement)).streamAndReadUntil(MAX_QUERY_ROWS + 1);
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

/** Reports what DuckDB refuses as a fault of the query, or of a file of the lake. */
function refusal(cause: unknown, folder: string): Failure {
  if (cause instanceof Failure) return cause;
  const isDamage = /parquet/i.test(describe(cause)) && describe(cause).includes(folder);
  return new Failure('refused', describe(cause).split('\n\nLINE')[0] ?? '', {
    remedy: isDamage ? 'A file of the lake may be damaged. Run `threatweir audit --repair`.' : READ_ONLY,
    cause,
  });
}

async function runQuery(lake: Lake, kinds: Kind[], query: LakeQuery, workspace: Workspace, signal: AbortSignal): Promise<Table> {
  const { connection, folder } = workspace;
  const { statement, from = '0', to = ':' } = query;
  const refuse = (cause: unknown): never => {
    throw refusal(cause, folder);
  };
  // In one transaction `now()` is the same when the dates are chosen as when they are read.
  await connection.run('BEGIN');
  const planner = new Planner(connection, join(folder, 'files', 'planned'), signal);
  await planner.open(kinds);
  await defineViews(workspace, kinds, query.activeFor);
  const select = await selectOf(connection, statement).catch(refuse);
  const kindsRead = select ? await planner.kindsRead(select, kinds).catch(refuse) : kinds;

  const paths = await whileFilesLast(async () => {
    const wanted = new Map<Kind, StoredObject[]>();
    for (const kind of kindsRead) {
      const files = groupBy(await lakeFiles(lake, kind), ({ key }) => dayOfFile(key));
      const days = [...files.keys()].filter((day) => day >= from && day <= to).sort();
      const read = new Set(select ? await planner.daysRead(select, kind, days) : days);
      wanted.set(
        kind,
        [...files].flatMap(([day, its]) => (read.has(day) ? its : [])),
      );
    }
    return fetchFiles(lake, wanted, folder, signal);
  });

  await planner.close();
  const tables = kinds.map((kind) => tableView(DUCKDB, kind, filesSource(kind, paths.get(kind) ?? [])));
  await connection.run(`${tables.join(';')}; SET lock_configuration = true`).catch(refuse);
  signal.throwIfAborted();
  return readResult(connection, statement).catch(refuse);
}

export async function queryLake(lake: Lake, kinds: Kind[], query: LakeQuery): Promise<Table> {
  const signal = AbortSignal.timeout(Math.round(query.seconds * 1000));
  try {
    return await withWorkspace(SETTINGS, signal, (workspace) => runQuery(lake, kinds, query, workspace, signal));
  } catch (cause) {
    if (!signal.aborted) throw cause;
    throw new Failure('refused', `The query reached its time limit of ${query.seconds} s`, {
      remedy: 'Narrow it, or allow more with --timeout.',
    });
  }
}
