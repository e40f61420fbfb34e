import { CATALOG } from './catalog.js';
import { configSchemaFor, type Config } from './schema.js';
import { loadYamlFile } from './yaml-file.js';

export type { Config };

export function loadConfig(file: string, environment = process.env, catalog = CATALOG): Config {
  const remedy = 'Write one with `threatweir init`, or name yours with --config.';
  return loadYamlFile(file, configSchemaFor(catalog), remedy, environment);
}

/** The name of the cloud account whose usage this deployment reads. */
export const accountOf = ({ cloud }: Config): string => cloud?.account ?? 'default';
