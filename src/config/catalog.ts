import { KINDS } from '../records/index.js';
import type { Kind } from '../records/kind.js';
import { SOURCES } from '../sources/index.js';
import type { SourceType } from '../sources/source.js';
import { TRANSFORMS } from '../transforms/index.js';
import type { Transforms } from '../transforms/transform.js';

/** Everything that the engine can ingest. The engine knows sources and kinds only through this value. */
export interface Catalog {
  /** The source types, by their key under `sources` in the config. */
  sources: Record<string, SourceType>;
  transforms: Transforms;
  kinds: Kind[];
}

/** The sources, transforms and kinds that ship with threatweir. */
export const CATALOG: Catalog = { sources: SOURCES, transforms: TRANSFORMS, kinds: KINDS };
