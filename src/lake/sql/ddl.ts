// What `lake ddl` prints for each engine.
import { firstKey } from '../../backends/objects/objects.js';
import { Failure } from '../../core/failure.js';
import type { Services } from '../../pipeline/services.js';
import type { Kind } from '../../records/kind.js';
import { NAMESPACE } from '../../sinks/lake/iceberg/metadata.js';
import { rootOf } from '../../sinks/lake/layout.js';
import { isPartial } from '../../sinks/lake/merges.js';
import { filesSource, lakeViews } from '../../views/ddl.js';
import { ATHENA, DUCKDB, SPARK, TRINO, type Dialect } from '../../views/dialects.js';

type Lake = Pick<Services, 'config' | 'catalog' | 'backends'>;

interface Script {
  /** What the reader has to know before running it. */
  notes: string[];
  statements: string[];
}

const DEFAULT_CATALOG = 'threatweir';

function inCatalog(sql: Dialect, { config, catalog }: Lake, name = DEFAULT_CATALOG, create?: string): Script {
  if (!config.lake.tables) throw new Failure('usage', 'These views read the Iceberg tables', { remedy: 'Turn lake.tables on.' });
  const sourceOf = (kind: Kind): string => [name, NAMESPACE, kind.name].map((part) => sql.quote(part)).join('.');
  return {
    notes: [`The views read the Iceberg tables through the catalog "${name}".`],
    statements: lakeViews(sql, catalog.kinds, sourceOf, create),
  };
}

export const ENGINES = {
  /** DuckDB reads lake/ if every event is there, since plain files need no extension and no server. */
  async duckdb(lake: Lake, name?: string): Promise<Script> {
    const { config, catalog, backends } = lake;
    const partial = await Promise.all(catalog.kinds.map((kind) => isPartial(backends.objects, kind)));
    if (name || config.lake.keep_files || partial.includes(true)) return inCatalog(DUCKDB, lake, name);
    const empty: Kind[] = [];
    for (const kind of catalog.kinds) if (!(await firstKey(backends.objects, rootOf(kind)))) empty.push(kind);
    const root = backends.objects.location.replace(/^file:\/\//, '');
    const sourceOf = (kind: Kind): string => filesSource(kind, empty.includes(kind) ? [] : [`${root}${rootOf(kind)}*/*.parquet`]);
    const unread = `These kinds have no files yet, and stay empty until this is printed again: ${empty.map((kind) => kind.name).join(', ')}.`;
    return {
      notes: ['The views read the files of lake/.', ...(empty.length > 0 ? [unread] : [])],
      statements: lakeViews(DUCKDB, catalog.kinds, sourceOf),
    };
  },

  spark: (lake: Lake, name?: string): Script => inCatalog(SPARK, lake, name, 'CREATE OR REPLACE TEMPORARY VIEW'),

  athena({ config, catalog }: Lake, name = 'awsdatacatalog'): Script {
    const database = config.lake.glue?.database ?? NAMESPACE;
    const sql = { ...ATHENA, relation: (view: string) => `"${database}_views"."${view}"` };
    const views = lakeViews(sql, catalog.kinds, (kind) => `"${name}"."${database}"."${kind.name}"`);
    const notes = [
      'Athena takes one statement at a time. The views have a database of their own, because some have the name of a table.',
    ];
    if (!config.lake.glue) notes.push('Athena will find no tables until lake.glue is set.');
    return { notes, statements: [`CREATE SCHEMA IF NOT EXISTS ${database}_views`, ...views] };
  },

  trino(lake: Lake, name?: string): Script {
    const { notes, statements } = inCatalog(TRINO, lake, name);
    return { notes: [...notes, 'That catalog is read-only, so first USE a schema of another.'], statements };
  },
};

export type Engine = keyof typeof ENGINES;

/** `catalog` is the name under which the engine knows the tables' catalog. */
export async function lakeDdl(lake: Lake, engine: Engine, catalog?: string): Promise<string> {
  const { notes, statements } = await ENGINES[engine](lake, catalog);
  return [notes.map((note) => `-- ${note}`).join('\n'), ...statements.map((statement) => `${statement};`)].join('\n\n');
}
