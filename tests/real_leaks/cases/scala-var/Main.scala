// A game's lobby keeps its matches in an immutable map, in a `var` of an object. A match that has
// ended is scored, but never taken out.

import scala.io.Source

final case class Player(name: String, var wins: Int = 0)

final case class Match(home: Player, away: Player, moves: Vector[Int])

object Lobby {
  private var matches = Map.empty[Long, Match]
  private var lastNumber = 0L

  def start(home: Player, away: Player): Long = {
    lastNumber += 1
    matches = matches.updated(lastNumber, Match(home, away, Vector.empty))
    lastNumber
  }

  def move(number: Long, square: Int): Unit = {
    val game = matches(number)
    matches = matches.updated(number, game.copy(moves = game.moves :+ square))
  }

  def winnerOf(number: Long): Player = {
    val game = matches(number)
    if (game.moves.sum % 2 == 0) game.home else game.away
  }

  def remove(number: Long): Unit = matches -= number
}

object Main {
  val players: Vector[Player] = Vector.tabulate(40000)(n => Player(s"Player number $n"))

  def playRound(pairs: Int, leaky: Boolean): Unit =
    for (pair <- 0 until pairs) {
      val number = Lobby.start(players(2 * pair), players(2 * pair + 1))
      for (turn <- 1 to 9) Lobby.move(number, pair * turn % 64)
      Lobby.winnerOf(number).wins += 1
      if (!leaky) Lobby.remove(number)
    }

  def main(args: Array[String]): Unit = {
    val leaky = args(0) == "leaky"
    playRound(250, leaky)
    println("ready")
    for (_ <- Source.stdin.getLines()) {
      playRound(5500, leaky)
      println("done")
    }
  }
}
