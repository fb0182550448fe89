// Evaluates a Nextflow configuration by its documented grammar: assignments, the `process` block,
// and `withName:` selectors, which are labels. It prints what each attempt of each process gets.
//
// usage: groovy nextflow_config.groovy CONFIG PROCESS...

import org.codehaus.groovy.ast.expr.ConstantExpression
import org.codehaus.groovy.ast.builder.AstBuilder
import org.codehaus.groovy.control.CompilePhase

class Block {
    private Map own = [:]
    private Map inner = [:]

    def propertyMissing(String name, value) { own[name] = value }

    def methodMissing(String name, arguments) {
        def block = inner[name] = new Block()
        arguments[0].rehydrate(block, block, block).call()
    }
}

Integer.metaClass.getMB = { -> delegate }
Integer.metaClass.getMin = { -> delegate }

def text = new File(args[0]).getText('UTF-8')
def statements = new AstBuilder().buildFromString(CompilePhase.CONVERSION, true, text)[0].statements
assert statements*.expression*.methodAsString == ['process']
statements[0].expression.arguments[0].code.statements.each {
    if (it.statementLabel) {
        assert it.statementLabel == 'withName' && it.expression.method instanceof ConstantExpression
    } else {
        assert it.expression.leftExpression.name in ['errorStrategy', 'maxRetries']
    }
}

def process = new Block()
new GroovyShell(new Binding(process: { it.rehydrate(process, process, process).call() })).evaluate(text)

args.drop(1).each { name ->
    def selected = process.@inner.findAll { pattern, block -> name ==~ pattern }.values()*.@own
    assert selected.size() == 1 && selected[0].keySet().every { it in ['cpus', 'memory', 'time'] }
    def directives = process.@own + selected[0]
    def attempts = [[1, null], [2, 137], [2, 140], [3, 140], [2, 1]].collect { attempt, status ->
        def scope = [task: [attempt: attempt, exitStatus: status]]
        ['memory', 'time', 'errorStrategy'].collect { directives[it].rehydrate(scope, scope, scope).call() }
    }
    println(attempts*.join(' ').join(', '))
}
