import { join } from 'node:path';
import ts from 'typescript';
import { THIS_BUILD } from '../../support/command.js';

/** Reads only the package's own declarations. Those of Node and the dependencies would take seconds, and add no names. */
function readDeclarations(file) {
  const options = { module: ts.ModuleKind.NodeNext, noLib: true, types: [] };
  const host = ts.createCompilerHost(options);
  host.resolveModuleNameLiterals = (names, importer) =>
    names.map(({ text }) => (text.startsWith('.') ? ts.resolveModuleName(text, importer, options, host) : {}));
  return ts.createProgram([file], options, host);
}

const isPublic = ({ valueDeclaration }) =>
  valueDeclaration && !(ts.getCombinedModifierFlags(valueDeclaration) & ts.ModifierFlags.NonPublicAccessibilityModifier);

/** The package's exported values and types, and the public members of its classes. */
export async function exportEntries() {
  const values = await import(join(THIS_BUILD, 'dist/index.js'));
  const file = join(THIS_BUILD, 'src/index.ts');
  const program = readDeclarations(file);
  const checker = program.getTypeChecker();
  const membersOf = (type) => type.getProperties().filter(isPublic);

  return checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file))).flatMap((exported) => {
    const { name } = exported;
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    const isClass = symbol.flags & ts.SymbolFlags.Class;
    const members = isClass ? membersOf(checker.getDeclaredTypeOfSymbol(symbol)) : [];
    const statics = isClass ? membersOf(checker.getTypeOfSymbol(symbol)) : [];
    return [
      ...(name in values ? [`export ${name} value`] : []),
      ...(symbol.flags & ts.SymbolFlags.Type ? [`export ${name} type`] : []),
      ...members.map((member) => `export ${name} member ${member.name}`),
      ...statics.map((member) => `export ${name} static member ${member.name}`),
    ];
  });
}
