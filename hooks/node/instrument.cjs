// Rewrites a test file so that its calls pass through a global function. Line numbers are preserved.
//
//   wallets.transfer(1, 2)   becomes   NAME(FILE, LINE, COLUMN, wallets).transfer(1, 2)
//   transfer(1, 2)           becomes   NAME(FILE, LINE, COLUMN, transfer)(1, 2)
'use strict';

const { stripTypeScriptTypes } = require('node:module');
const { runInThisContext } = require('node:vm');

// These are never the application, and some of them inspect their caller.
const UNCHANGED_NAMES = /^(assert|expect|it|test|describe|suite|(before|after)(Each|All)?|require|eval|console|process|JSON|Math|Object|Promise)$/;

let acorn = null;

/** Calls `action` without the warnings that it would print in the user's test run. */
function runWithoutWarnings(action) {
  const { emitWarning } = process;
  process.emitWarning = () => {};
  try {
    return action();
  } finally {
    process.emitWarning = emitWarning;
  }
}

/** Returns the syntax tree from the parser that Node.js contains, or null for a syntax error. */
function parseSource(source, format) {
  if (!acorn) {
    acorn = {};
    runInThisContext(`(exports, module) => {${process.binding('natives')['internal/deps/acorn/acorn/dist/acorn']}\n}`)(acorn, {});
  }
  for (const sourceType of ['module', 'script']) {
    try {
      return acorn.parse(format?.endsWith('typescript') ? stripTypeScriptTypes(source) : source, {
        sourceType, ecmaVersion: 'latest', locations: true, preserveParens: true, allowReturnOutsideFunction: true,
      });
    } catch {
      continue; // Node.js reports the error when it loads the file.
    }
  }
  return null;
}

/** Returns the receiver or the function of a call that is to be rewritten, or null. */
function findTarget({ callee }) {
  const target = callee.type === 'MemberExpression' ? callee.object : callee;
  if (target.type === 'Super' || callee.property?.type === 'PrivateIdentifier' || UNCHANGED_NAMES.test(target.name)) return null;
  // A transpiler writes the call of an imported function as (0, module.name)().
  return callee !== target || callee.type === 'Identifier' || callee.expression?.type === 'SequenceExpression' ? target : null;
}

function instrumentCalls(source, format, path, functionName) {
  const insertions = [];

  function visitNode(node) {
    if (typeof node?.type !== 'string' || node.type === 'ChainExpression') return;
    const target = node.type === 'CallExpression' && findTarget(node);
    if (target) {
      const { line, column } = node.callee.loc.end;
      insertions.push([target.start, ` ${functionName}(${JSON.stringify(path)},${line},${column},`], [target.end, ')']);
    }
    for (const child of Object.values(node).flat()) visitNode(child);
  }

  visitNode(runWithoutWarnings(() => parseSource(source, format)));
  insertions.sort(([first], [second]) => first - second);
  return insertions.map(([offset, text], index) => source.slice(insertions[index - 1]?.[0] ?? 0, offset) + text).join('') +
    source.slice(insertions.at(-1)?.[0] ?? 0);
}

module.exports = { instrumentCalls };
