// A payroll service connects to an employer's database for each report. Connecting registers the
// database in a companion object, as Exposed does, and closing the connection leaves it there.

import java.util.concurrent.ConcurrentHashMap

class Employer(val name: String, var reports: Int = 0)

class Database(val url: String) : AutoCloseable {
    val columns = List(25) { "$url/payslips/column-$it" }
    private var isOpen = true

    fun countColumns(): Int {
        check(isOpen) { "$url is closed" }
        return columns.size
    }

    override fun close() {
        isOpen = false
    }
}

class TransactionManager(val database: Database) {
    companion object {
        private val registeredDatabases = ConcurrentHashMap<Database, TransactionManager>()

        fun connect(url: String): Database {
            val database = Database(url)
            registeredDatabases[database] = TransactionManager(database)
            return database
        }

        fun unregister(database: Database) {
            registeredDatabases.remove(database)
        }
    }
}

val employers = List(45_000) { Employer("employer-$it") }

fun report(count: Int, leaky: Boolean) {
    for (employer in employers.take(count)) {
        val database = TransactionManager.connect("memory:${employer.name}")
        try {
            if (database.countColumns() > 0) employer.reports++
        } finally {
            database.close()
            if (!leaky) TransactionManager.unregister(database)
        }
    }
}

fun main(args: Array<String>) {
    val leaky = args[0] == "leaky"
    report(50, leaky)
    println("ready")
    while (readLine() != null) {
        report(900, leaky)
        println("done")
    }
}
